package comm

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
)

// Ibarrier starts a [Barrier], and returns without waiting for any rank (MPI_Ibarrier).
//
// Every rank starts its non-blocking collectives in the same order among those of c, and each matches the
// blocking call on another rank. Any number may be outstanding while c is used for other calls, and they
// may be waited for in any order. A blocking collective waits for earlier ones. Only the end of ctx gives
// one up, which fails c as it does for the blocking call.
func Ibarrier(ctx context.Context, c *Comm) *Request {
	return c.startCollective(ctx, collective.Ibarrier, &collective.Call{Name: collective.Barrier, Pattern: collective.Barrier})
}

// Iallreduce starts an [Allreduce], as [Ibarrier] does a barrier (MPI_Iallreduce). The request owns dst
// and src until it has finished.
func Iallreduce[T Number](ctx context.Context, c *Comm, dst, src []T, op Op) *Request {
	var d, s operand
	setHosts(&d, &s, dst, src)
	var call collective.Call
	c.describeReduction(&call, collective.Allreduce, &d, &s, op, 0)
	return c.startCollective(ctx, collective.Iallreduce, &call)
}

func (c *Comm) startCollective(ctx context.Context, name collective.Name, call *collective.Call) *Request {
	ctx, err := c.begin(ctx, name)
	if err != nil {
		return failed(err)
	}
	seq, hold := c.group.Count(), c.job.uses.HoldPair(&call.Dst, &call.Src)
	handle := c.group.Start(ctx, call, func(err error) error {
		hold.Release()
		return c.failureOf(name, seq, err)
	})
	_ = c.end(name, nil) // the request has the outcome
	return requestOf(handle)
}

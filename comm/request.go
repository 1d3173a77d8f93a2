package comm

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/internal/engine"
)

// Request is an operation in progress (MPI_Request). It owns its buffer until it has
// finished, and advances whether or not anything waits for it. A nil Request has finished.
type Request struct {
	pending *pending // nil if it succeeded at once
}

// pending is a Request with an outcome to tell.
type pending struct {
	Request
	impl   engine.Request
	c      *Comm // nil if it was over at once, with status and err
	call   string
	size   int // of an element
	cancel context.CancelCauseFunc
	early  *outcome
}

type outcome struct {
	status Status
	err    error
}

func newPending(c *Comm, call string, size int) *pending {
	p := &pending{c: c, call: call, size: size}
	p.pending = p
	return p
}

func over(status Status, err error) *Request {
	p := newPending(nil, "", 1)
	p.early = &outcome{status, err}
	return &p.Request
}

func failed(err error) *Request { return over(Status{}, err) }

// running returns what the engine is or was doing for r, or nil.
func (r *Request) running() *pending {
	if r == nil || r.pending == nil || r.pending.c == nil {
		return nil
	}
	return r.pending
}

// result returns the outcome of a request that has finished.
func (r *Request) result() (Status, error) {
	switch {
	case r == nil || r.pending == nil:
		return Status{}, nil
	case r.pending.c == nil:
		return r.pending.early.status, r.pending.early.err
	}
	p := r.pending
	found, err := p.impl.Result()
	if err != nil && p.cancel == nil {
		peer, tag := p.impl.Target()
		err = p.c.failure(describe(p.call, p.impl.Sending(), outward(peer, AnySource), outward(tag, AnyTag)), err)
	}
	return statusOf(found, p.size, err), err
}

func outward(n, wildcard int) int {
	if n == engine.Any {
		return wildcard
	}
	return n
}

// Wait waits for r and returns its outcome, as often as it is asked (MPI_Wait). If ctx ends
// first, only the wait ends: r goes on, and still owns its buffer. The Status is a
// receive's, and otherwise zero.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	if ctx == nil {
		return Status{}, fmt.Errorf("Wait: %w", errNilContext) //nolint:staticcheck // the name of a function
	}
	if p := r.running(); p != nil && !p.c.job.Engine.Wait(ctx, &p.impl) {
		return Status{}, p.c.failure("Wait", ctx.Err())
	}
	return r.result()
}

var finished = func() chan struct{} {
	channel := make(chan struct{})
	close(channel)
	return channel
}()

// Done returns a channel that is closed when r has finished, for use in a select (MPI_Test).
// Wait then returns at once.
func (r *Request) Done() <-chan struct{} {
	if p := r.running(); p != nil && !p.impl.Reached() {
		return p.c.job.Engine.Done(&p.impl)
	}
	return finished
}

// WaitAll waits for all the requests (MPI_Waitall). If one fails or ctx ends, it cancels the
// rest, waits for them and returns that error, so on return no request owns a buffer.
func WaitAll(ctx context.Context, requests ...*Request) error {
	err := firstFailure(ctx, requests)
	if err == nil {
		return nil
	}
	cause := fmt.Errorf("%w by WaitAll after: %s", context.Canceled, err.Error())
	if ctx != nil && ctx.Err() != nil {
		cause = ctx.Err()
	}
	for _, r := range requests {
		if p := r.running(); p != nil && p.cancel != nil {
			p.cancel(cause)
		} else if p != nil {
			p.c.job.Engine.Cancel(&p.impl, cause)
		}
	}
	for _, r := range requests {
		_, _ = r.Wait(context.Background())
	}
	return err
}

// firstFailure waits until the requests have all finished, one has failed or ctx ends.
func firstFailure(ctx context.Context, requests []*Request) error {
	if ctx == nil {
		return fmt.Errorf("WaitAll: %w", errNilContext)
	}
	for {
		// Requests of several ranks meet only in tests. Each engine takes its turn.
		var waiting *Comm
		for _, r := range requests {
			if p := r.running(); p != nil && !p.impl.Reached() {
				waiting = p.c
			} else if r.hasFailed() {
				_, err := r.result()
				return err
			}
		}
		if waiting == nil {
			return nil
		}
		if _, ok := waiting.job.Engine.WaitAll(ctx, len(requests), waiting.requestOf(requests)); !ok {
			return waiting.failure("WaitAll", ctx.Err())
		}
	}
}

func (r *Request) hasFailed() bool {
	if p := r.running(); p != nil {
		return p.impl.Err() != nil
	}
	_, err := r.result()
	return err != nil
}

// requestOf returns a function that gives those of the requests that are this rank's.
func (c *Comm) requestOf(requests []*Request) func(i int) *engine.Request {
	return func(i int) *engine.Request {
		if p := requests[i].running(); p != nil && p.c.job == c.job {
			return &p.impl
		}
		return nil
	}
}

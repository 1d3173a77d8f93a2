package comm_test

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/test/settings"
)

func TestOutstandingCollectivesMatchTheirTwinsAndFailAlone(t *testing.T) {
	settings.Everywhere(t, 3, func(ctx context.Context, c *comm.Comm) error {
		const calls, mismatched = 20, 11
		if c.Rank() == 2 { // the others have started all theirs by then
			must(comm.Recv(ctx, c, []int{}, 0, 0))
			must(comm.Recv(ctx, c, []int{}, 1, 0))
		}
		sums, errs, requests := make([][]int, calls), make([]error, calls), make([]*comm.Request, calls)
		for i := range calls {
			sums[i] = slices.Repeat([]int{i + c.Rank()}, []int{1, 40, 300, 2, 1000, 3, 7, 40_000, 1, 200}[i%10])
			op := comm.Sum
			if i == mismatched && c.Rank() == 1 {
				op = comm.Max
			}
			switch blocking := c.Rank() == 2 && i%3 == 0; {
			case i%7 == 6 && blocking:
				errs[i] = comm.Barrier(ctx, c)
			case i%7 == 6:
				requests[i] = comm.Ibarrier(ctx, c)
			case blocking:
				errs[i] = comm.Allreduce(ctx, c, sums[i], sums[i], op)
			default:
				requests[i] = comm.Iallreduce(ctx, c, sums[i], sums[i], op)
			}
		}
		if c.Rank() != 2 {
			ok(comm.Send(ctx, c, []int{}, 2, 0))
		}
		for i, r := range slices.Backward(requests) {
			if r != nil {
				_, errs[i] = r.Wait(ctx)
			}
			if i == mismatched {
				fails(errs[i], comm.ErrMismatch, "Iallreduce #12", "op Max")
				continue
			}
			ok(errs[i])
			if i%7 != 6 {
				same("the sum", sums[i], slices.Repeat([]int{3*i + 3}, len(sums[i])))
			}
		}
		return nil
	})
}

// No rank calls the library while it waits, and rank 0's later requests need its help.
func TestOutstandingCollectivesAdvanceByThemselves(t *testing.T) {
	settings.Everywhere(t, 3, func(ctx context.Context, c *comm.Comm) error {
		short, long := []int{1}, slices.Repeat([]int{1}, 5000)
		comm.Iallreduce(ctx, c, short, short, comm.Sum)
		comm.Iallreduce(ctx, c, long, long, comm.Sum)
		comm.Ibarrier(ctx, c)
		last := comm.Ibarrier(ctx, c)
		select {
		case <-last.Done():
		case <-ctx.Done():
		}
		equal(short[0]+long[4999], 6)
		return second(last.Wait(ctx))
	})
}

func TestAnOutstandingCollectiveServesTheOthersThoughNothingWaitsForIt(t *testing.T) {
	var finished [5]atomic.Pointer[chan struct{}]
	settings.Everywhere(t, len(finished), func(ctx context.Context, c *comm.Comm) error {
		own, sum := make(chan struct{}), slices.Repeat([]int{1}, 20)
		finished[c.Rank()].Store(&own)
		ok(comm.Barrier(ctx, c))
		r := comm.Iallreduce(ctx, c, sum, sum, comm.Sum)
		if last := c.Size() - 1; c.Rank() < last {
			select {
			case <-*finished[last].Load():
			case <-ctx.Done():
			}
		}
		must(r.Wait(ctx))
		close(own)
		equal(sum[19], c.Size())
		return nil
	})
}

func TestOnlyALongOutstandingCollectiveHasAGoroutine(t *testing.T) {
	for name, lengths := range map[string][]int{"heap": {1, 4000}, "heap-apart": {1}, "heap-unshared": {1}, "shm+tcp": {1}} {
		t.Run(name, func(t *testing.T) {
			const long, last = 100_000, 2
			s := settings.Named(t, name)
			s.Run(t, s.Plan(t, last+1), func(ctx context.Context, c *comm.Comm) error {
				for _, n := range append(lengths, long) {
					if c.Rank() > 0 { // it is late
						must(comm.Recv(ctx, c, []int{}, c.Rank()-1, 0))
					}
					buf := make([]int, n)
					r := comm.Iallreduce(ctx, c, buf, buf, comm.Sum)
					if c.Rank() < last {
						stacks := make([]byte, 1<<20)
						equal(bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("coll.(*request).spawn")), n == long)
						ok(comm.Send(ctx, c, []int{}, c.Rank()+1, 0))
					}
					must(r.Wait(ctx))
					ok(comm.Barrier(ctx, c))
				}
				return nil
			})
		})
	}
}

func TestGivingUpOnAnOutstandingCollectiveSparesEarlierOnes(t *testing.T) {
	for _, n := range []int{1, 5000} {
		settings.Everywhere(t, 3, func(ctx context.Context, world *comm.Comm) error {
			first, later := must(world.Dup(ctx)), must(world.Dup(ctx))
			sum, other := slices.Repeat([]int{1}, n), make([]int, n)
			var earlier *comm.Request
			if world.Rank() == 0 { // the others are late for both
				earlier = comm.Iallreduce(ctx, later, sum, sum, comm.Sum)
				for _, c := range []*comm.Comm{first, later} {
					fails(second(comm.Iallreduce(soon(ctx, t), c, other, other, comm.Sum).Wait(ctx)), context.DeadlineExceeded, "Iallreduce")
				}
			}
			ok(comm.Barrier(ctx, world))
			if earlier == nil {
				earlier = comm.Iallreduce(ctx, later, sum, sum, comm.Sum)
			}
			must(earlier.Wait(ctx))
			equal(sum[n-1], 3)
			for _, c := range []*comm.Comm{first, later} {
				blames(second(comm.Iallreduce(ctx, c, other, other, comm.Sum).Wait(ctx)), 0)
			}
			return comm.Barrier(ctx, world)
		})
	}
}

func TestOutstandingCollectivesEndWithTheirCommunicator(t *testing.T) {
	settings.Everywhere(t, 2, func(ctx context.Context, world *comm.Comm) error {
		c, buf := must(world.Dup(ctx)), make([]int, 5000)
		if world.Rank() == 1 {
			ok(comm.Barrier(ctx, world))
		}
		requests := []*comm.Request{comm.Ibarrier(ctx, c), comm.Ibarrier(ctx, c), comm.Iallreduce(ctx, c, buf, buf, comm.Sum)}
		want := comm.ErrRankGone
		if world.Rank() == 0 {
			ok(c.Close())
			ok(comm.Barrier(ctx, world))
			want = comm.ErrInvalid
		}
		for _, r := range requests {
			fails(second(r.Wait(ctx)), want)
		}
		return comm.Barrier(ctx, world)
	})
}

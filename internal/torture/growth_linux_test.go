package torture

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/comm/commtest"
)

// One rank matches its own messages, and its thread's clock times that, so neither waiting
// nor a busy machine counts.
func TestMatchingTimeGrowsLinearly(t *testing.T) {
	skipUnderRace(t)
	// A search of the whole queue would cost each of many messages 32 times as much. The
	// slack is for caches that only the few fit in.
	const few, many, slack = 100_000 / 32, 100_000, 8
	commtest.Run(t, 1, func(ctx context.Context, world *comm.Comm) error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		each := map[int]time.Duration{}
		for _, n := range []int{few, many} {
			began := threadTime()
			for range many / n {
				if err := reverseAlone(ctx, world, n); err != nil {
					return err
				}
			}
			each[n] = (threadTime() - began) / (2 * many)
		}
		t.Logf("a message takes %v among %d, and %v among %d", each[few], few, each[many], many)
		if each[many] > slack*each[few] {
			t.Errorf("that is more than %d times as long", slack)
		}
		return nil
	})
}

func threadTime() time.Duration {
	var now unix.Timespec
	must(0, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

// reverseAlone is reverse between a rank and itself.
func reverseAlone(ctx context.Context, world *comm.Comm, n int) error {
	sent, got := make([]int, n), make([]int, n)
	send := func(tag int) *comm.Request {
		sent[tag] = tag + 1
		return comm.Isend(ctx, world, sent[tag:tag+1], 0, tag)
	}
	receive := func(tag int) *comm.Request {
		got[tag] = 0
		return comm.Irecv(ctx, world, got[tag:tag+1], []int{0, comm.AnySource}[tag%2], tag)
	}
	for _, calls := range [][2]func(int) *comm.Request{{send, receive}, {receive, send}} {
		requests := make([]*comm.Request, 2*n)
		for tag := range n {
			requests[tag] = calls[0](tag)
		}
		for i := range n {
			requests[n+i] = calls[1](n - 1 - i)
		}
		if err := comm.WaitAll(ctx, requests...); err != nil {
			return err
		}
		for tag, word := range got {
			if word != tag+1 {
				return fmt.Errorf("the message with tag %d is %d", tag, word)
			}
		}
	}
	return nil
}

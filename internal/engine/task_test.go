package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/backstop"
)

// flagTask is over once it is set, and then finishes its request, if it has one.
type flagTask struct {
	atomic.Bool
	request *Request
}

func (*flagTask) Overdue() {}

func (t *flagTask) Progress() bool {
	over := t.Load()
	if over && t.request != nil {
		t.request.Finish(nil)
	}
	return over
}

func TestANewTaskWakesOneOfItsWaiters(t *testing.T) {
	const n = 20
	e, requests := pair(t, 0, nil)[0], make([]*Request, n)
	var waits sync.WaitGroup
	for i := range requests {
		var h *Handle
		requests[i], h = e.World().Begin(t.Context(), nil)
		waits.Go(func() { h.Wait(t.Context()) })
	}
	before := parked(t, e, n)
	task := &flagTask{request: requests[0]}
	e.World().Poll(task)
	woken := 0
	for woken == 0 {
		for w, since := range parked(t, e, n) {
			if !since.Equal(before[w]) {
				woken++
			}
		}
	}
	if woken != 1 {
		t.Errorf("%d goroutines were woken", woken)
	}
	task.Store(true)
	e.catchUp()
	for _, r := range requests[1:] {
		r.Finish(nil)
	}
	waits.Wait()
	e.mu.Lock()
	defer e.unlock()
	if e.listeners != 0 {
		t.Errorf("%d listeners are left", e.listeners)
	}
}

func TestAWaitRunsTheNewestTaskBehindManyThatLast(t *testing.T) {
	e, lasting := pair(t, 0, nil)[0], new(flagTask)
	e.mu.Lock()
	e.backstop = backstop.New(func() {})
	e.unlock()
	defer e.catchUp()
	defer lasting.Store(true)
	for range 3 * shortSweep {
		e.World().Poll(lasting)
	}
	r, h := e.World().Begin(t.Context(), nil)
	newest := &flagTask{request: r}
	newest.Store(true)
	e.World().Poll(newest)
	limit, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, over := h.Wait(limit); !over {
		t.Error("it was left to the backstop")
	}
}

func TestTheBackstopRunsATaskThatNobodyWaitsFor(t *testing.T) {
	e := pair(t, 0, nil)[0]
	r, h := e.World().Begin(t.Context(), nil)
	task := &flagTask{request: r}
	task.Store(true)
	e.World().Poll(task)
	defer e.catchUp()
	eventually(t, h)
}

// eventually expects h to succeed though nothing waits for it.
func eventually(t *testing.T, h *Handle) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); h.engine() != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the request has not finished")
		}
	}
}

func TestTheBackstopChecksTheGoalsThatAPollLeavesOut(t *testing.T) {
	e, reached := pair(t, 0, nil)[0], make([]atomic.Bool, 2*shortSweep+1)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	var waits sync.WaitGroup
	defer waits.Wait()
	defer cancel()
	over := make(chan struct{}, len(reached))
	for i := range reached {
		waits.Go(func() {
			e.Await(ctx, goalFunc(reached[i].Load))
			over <- struct{}{}
		})
		parked(t, e, i+1)
	}
	reached[shortSweep].Store(true)
	e.wake()
	<-over
	if ctx.Err() != nil {
		t.Error("the goal in the middle was not seen")
	}
}

func TestAWaitLeavesTheCoreToWorkOnceItsMessagesAreOver(t *testing.T) {
	ranks := pair(t, 0, nil)
	e := ranks[0]
	work, finish := e.World().Work(nil)
	receive := e.World().Irecv(t.Context(), bytesFor(1, 0, nil))
	if err := ranks[1].World().Send(t.Context(), bytesFor(0, 0, nil)); err != nil {
		t.Fatal(err)
	}
	var wait sync.WaitGroup
	wait.Go(func() { WaitAll(t.Context(), []*Handle{receive, work}) })
	defer wait.Wait()
	defer finish(nil)
	for w := range parked(t, e, 1) {
		e.mu.Lock()
		if e.shouldSpin(w) {
			t.Error("it polled for as long as a wait for a message would")
		}
		e.unlock()
	}
}

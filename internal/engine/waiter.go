package engine

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gorun/gorun/internal/vec"
)

// Goal is something to wait for that no frame announces. Reached takes no lock. While its waiter
// is parked, other goroutines call it, one at a time, whenever the rank is woken.
type Goal interface{ Reached() bool }

// Barrier is a Goal that ranks reach through shared memory.
type Barrier interface {
	Goal
	// Overdue is called, with no lock held, once the wait has been long.
	Overdue()
}

type goalFunc func() bool

func (f goalFunc) Reached() bool { return f() }

// waiter is one call's wait: for a goal, or else for all of some requests, or one of them. A request
// tells its waiters when it finishes, so nothing else disturbs them.
type waiter struct {
	goal   Goal
	anyOne bool

	// Once linked, a request that has finished may be in use for something else, so only isAwaitedBy tells.
	requests []*Request
	owned    []*Request // recycled with the waiter
	linked   bool
	missing  int
	finished bool          // one of them has
	failed   *Request      // the first that did
	over     atomic.Uint64 // 1 once they need no more waiting for

	messages  int  // among those that are missing
	polls     bool // it waits for a message or a goal; this does not change while it is parked
	works     bool // it waits for a Start or a non-blocking collective
	runsTasks bool // it waits for the latter

	round *Round // whose messages these are

	inParked, inGoals, inWantTasks entry[waiter]
	alarm                          chan struct{}
	timer                          *time.Timer

	// For the hang report, while it is parked:
	lasting bool // the backstop has found it parked
	ctx     context.Context
	since   time.Time
	callers [32]uintptr // ended by a zero if there are fewer
}

func (e *Engine) newWaiter() *waiter { return e.free.waiters.get() }

// add has w wait for a request. If that has a Handle, the lock stays held until the wait.
func (w *waiter) add(r *Request) { w.requests = append(w.requests, r) }

// own gives w a request of its caller's, or nil.
func (w *waiter) own(r *Request) {
	if r != nil {
		w.owned = append(w.owned, r)
		w.add(r)
	}
}

// sift drops the requests that have finished before w is linked.
func (w *waiter) sift() {
	n := 0
	for _, r := range w.requests {
		if !r.done {
			w.requests[n] = r
			n++
		} else {
			w.note(r)
		}
	}
	w.requests, w.missing = w.requests[:n], n
}

func (w *waiter) note(r *Request) {
	w.finished = true
	if r.err != nil && w.failed == nil {
		w.failed = r
	}
}

// link has w's requests notify it.
func (w *waiter) link() {
	w.linked = true
	for _, r := range w.requests {
		if r.waiter == nil {
			r.waiter = w
		} else {
			x := r.extras()
			x.waiters = append(x.waiters, w)
		}
		if r.mode&work == 0 {
			w.messages++
		}
		w.polls, w.works = w.messages > 0, w.works || r.mode&work != 0
		w.runsTasks = w.runsTasks || r.mode&(work|Collective) == work|Collective
	}
}

// notify tells w that one of its requests has finished.
func (w *waiter) notify(r *Request) {
	w.missing--
	if r.mode&work == 0 {
		w.messages--
	}
	w.note(r)
	if w.isReached() {
		vec.StoreRelease(&w.over, 1)
		if w.inParked.item != nil {
			w.signal()
		} else if w.round != nil {
			w.round.reached()
		}
	}
}

// isReached needs the lock, and seemsReached does not.
func (w *waiter) isReached() bool {
	if w.goal != nil {
		return w.goal.Reached()
	}
	return w.missing == 0 || w.failed != nil || w.anyOne && w.finished
}

func (w *waiter) seemsReached() bool { return w.over.Load() != 0 || w.goal != nil && w.goal.Reached() }

// onlyPeer returns the peer of w's request, if it has just one.
func (w *waiter) onlyPeer() *peer {
	if len(w.requests) != 1 {
		return nil
	}
	return w.requests[0].peer
}

// pending returns the requests that w still waits for.
func (w *waiter) pending() []*Request {
	return slices.DeleteFunc(slices.Clone(w.requests), func(r *Request) bool { return !r.isAwaitedBy(w) })
}

func (w *waiter) unlink() {
	for _, r := range w.requests {
		if r.waiter == w {
			r.waiter = nil
		}
		if x := r.extra; x != nil {
			x.waiters = slices.DeleteFunc(x.waiters, func(other *waiter) bool { return other == w })
		}
	}
}

// dismiss ends w's wait.
func (e *Engine) dismiss(w *waiter) {
	if w.linked && w.missing > 0 {
		w.unlink()
	}
	for _, r := range w.owned {
		e.recycle(r)
	}
	w.requests, w.owned, w.goal, w.failed, w.messages = w.requests[:0], w.owned[:0], nil, nil, 0
	w.linked, w.finished, w.lasting, w.anyOne, w.polls, w.works, w.runsTasks = false, false, false, false, false, false, false
	if cap(w.requests) <= poolSize && cap(w.owned) <= poolSize {
		e.free.waiters.put(w)
	}
}

func (w *waiter) signal() {
	select {
	case w.alarm <- struct{}{}:
	default:
	}
}

func (w *waiter) checkGoal() {
	if w.goal.Reached() {
		w.signal()
	}
}

// park blocks until w may have been reached, or ctx ends. It lets go of the lock meanwhile.
func (e *Engine) park(ctx context.Context, w *waiter) {
	if w.alarm == nil {
		w.alarm, w.timer = make(chan struct{}, 1), time.NewTimer(time.Hour)
		w.timer.Stop()
	}
	w.ctx, w.since = ctx, time.Now()
	// Reading the stack takes microseconds, and a wait that has not spun may be over in less.
	if w.lasting || e.shouldSpin(w) {
		clear(w.callers[runtime.Callers(3, w.callers[:]):])
	} else {
		clear(w.callers[:])
		e.backstop.Set()
	}
	e.parked.push(&w.inParked, w)
	// A collective that a goroutine runs needs no wake-ups but that goroutine's own.
	if e.shouldSpin(w) {
		e.listeners++
	} else if w.runsTasks {
		e.wantTasks.push(&w.inWantTasks, w)
	}
	for _, r := range w.requests {
		if r.isAwaitedBy(w) {
			r.ask()
		}
	}
	e.settle()
	if w.goal != nil {
		e.goals.push(&w.inGoals, w)
		w.checkGoal()
	}
	e.unlock()

	w.block(ctx)

	e.mu.Lock()
	if w.goal != nil {
		e.goals.remove(&w.inGoals)
	}
	if w.inWantTasks.item != nil {
		e.wantTasks.remove(&w.inWantTasks)
	} else if w.polls || w.runsTasks {
		e.listeners--
	}
	e.parked.remove(&w.inParked)
	w.ctx = nil
	select {
	case <-w.alarm:
	default:
	}
}

func (w *waiter) block(ctx context.Context) {
	barrier, timed := w.goal.(Barrier)
	if timed {
		w.timer.Reset(patience)
		defer w.timer.Stop()
	}
	for {
		select {
		case <-w.alarm:
			return
		case <-ctx.Done():
			return
		case <-w.timer.C:
			barrier.Overdue()
		}
	}
}

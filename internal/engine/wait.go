package engine

import (
	"context"

	"github.com/gorun/gorun/internal/vec"
)

// Await waits for g, and reports false if ctx ends first.
func (e *Engine) Await(ctx context.Context, g Goal) bool {
	if g.Reached() {
		return true
	}
	e.mu.Lock()
	defer e.unlock()
	return e.await(ctx, g)
}

// await is Await with the lock held.
func (e *Engine) await(ctx context.Context, g Goal) bool {
	w := e.newWaiter()
	w.goal, w.polls = g, true
	reached := e.wait(ctx, w)
	e.dismiss(w)
	return reached
}

// wait is how every call waits: it spins, and then parks. It reports false if ctx ends first, and
// lets go of the lock meanwhile.
func (e *Engine) wait(ctx context.Context, w *waiter) bool {
	if !w.linked && w.goal == nil {
		e.pollInline(w)
		if w.isReached() {
			return true
		}
		w.link()
	}
	for !w.isReached() {
		if e.shouldSpin(w) && e.spin(ctx, w) {
			break
		}
		if ctx.Err() != nil {
			e.drain() // what arrived in time is received
			return w.isReached()
		}
		e.park(ctx, w)
		if w.goal != nil && w.goal.Reached() {
			e.finished++ // nothing else counts the barriers within a collective
			break
		}
	}
	return true
}

// shouldSpin reports whether w should spin. If it waits only for another goroutine, it leaves the
// core to that.
func (e *Engine) shouldSpin(w *waiter) bool { return w.polls || w.runsTasks && e.tasks.first != nil }

func (e *Engine) addSpinner(n int) {
	before := e.spinners
	e.spinners, e.serving = e.spinners+n, false
	if before+e.spinners == 3 {
		e.company.Store(n > 0)
	}
	if e.spinners > 1 {
		e.shared = sharedWaits
	}
}

// spin polls until w is reached, or reports false when it is time to park.
func (e *Engine) spin(ctx context.Context, w *waiter) (reached bool) {
	vec.StoreRelease(&w.over, 0)
	e.addSpinner(1)
	e.shared = max(e.shared-1, 0)
	pace := pacer{engine: e, ctx: ctx, shared: e.shared > 0 || w.works && e.tasks.first == nil}
	for fragments, patient := e.fragments, true; ; {
		e.awaited = w.onlyPeer()
		e.poll()
		e.awaited = nil
		if e.tasks.first != nil {
			e.runSomeTasks()
		}
		if len(e.events) > 0 {
			e.pollEvents()
		}
		if e.hasJobs() && !w.isReached() {
			e.helpWithJob(w)
		}
		reached = w.isReached()
		w.polls = w.goal != nil || w.messages > 0
		if reached || !patient || !e.shouldSpin(w) {
			break
		}
		if e.armed != e.urgency() || e.unflushed {
			e.settle()
		}
		moving := fragments != e.fragments
		e.mu.Unlock() // also between two fragments, to let other goroutines in
		if moving {
			pace = pacer{engine: e, ctx: ctx, shared: pace.shared}
			patient = ctx.Err() == nil
		} else {
			patient = pace.until(w)
		}
		e.mu.Lock()
		fragments = e.fragments
	}
	e.addSpinner(-1)
	return reached
}

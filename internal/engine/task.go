package engine

import "context"

// Work returns a handle for a goroutine's work, which the caller ends with finish. WaitAll gives it
// up by cancel.
func (c *Context) Work(cancel context.CancelCauseFunc) (h *Handle, finish func(error)) {
	e := c.e
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.newRequest()
	r.context, r.peer, r.mode = c, nil, work
	r.extras().cancel = cancel
	return e.detach(r, "", 1), func(err error) { r.Finish(err) }
}

// Begin returns a request and its handle for a non-blocking collective, which the caller ends with
// Finish. Close waits for that. The end of ctx, of a WaitAll's or of c gives it up: cancel is then
// called on a goroutine of its own, perhaps more than once and perhaps after Finish.
func (c *Context) Begin(ctx context.Context, cancel func(cause error)) (*Request, *Handle) {
	e := c.e
	e.mu.Lock()
	defer e.mu.Unlock()
	r := c.open(ctx, &Message{Peer: Any, Mode: Collective | work})
	r.extras().cancel = cancel
	if c.closed {
		e.withdraw(r, ErrClosed)
	}
	return r, e.detach(r, "", 1)
}

// Finish ends a request from Begin, which must not be used afterwards.
func (r *Request) Finish(err error) {
	r.e.mu.Lock()
	defer r.e.unlock()
	r.e.fail(r, err)
}

// Task advances non-blocking collectives when it is asked to. Any goroutine
// may do that, though one at a time and without the engine's lock, so its methods do not block.
type Task interface {
	// Progress reports whether the task is over.
	Progress() bool
	// Overdue is called once it has lasted some milliseconds.
	Overdue()
}

// taskState is the engine's side of a Task.
type taskState struct {
	task                    Task
	running, again, overdue bool
}

// Poll has t asked to progress until it is over, which Close waits for. A goroutine that spins in
// any wait does that. After some milliseconds the rank is armed, and a peer's wake-up does it too.
func (c *Context) Poll(t Task) {
	c.e.mu.Lock()
	defer c.e.mu.Unlock()
	c.poll(t)
}

func (c *Context) poll(t Task) {
	e := c.e
	r := c.open(context.Background(), &Message{Peer: Any, Mode: task})
	r.extras().task = t
	e.tasks.push(&r.entry, r)
	// One of those that wait for a task is enough to run it. The others keep the rank armed.
	if e.wantTasks.first != nil {
		e.wantTasks.first.item.signal()
	}
	for e.wantTasks.first != nil {
		e.wantTasks.remove(e.wantTasks.first)
		e.listeners++
	}
	e.backstop.Set()
}

// runTask asks r to progress, if it still is a task. It lets go of the lock meanwhile.
func (e *Engine) runTask(r *Request) {
	if r.done || r.mode&task == 0 {
		return
	}
	s := &r.extra.taskState
	if s.running {
		s.again = true // the goroutine that is at it may have looked too early
		return
	}
	for s.running, s.again = true, true; s.again; {
		overdue := s.overdue
		s.overdue, s.again = false, false
		e.mu.Unlock()
		over := s.task.Progress()
		if overdue && !over {
			s.task.Overdue()
		}
		e.mu.Lock()
		if over {
			e.tasks.remove(&r.entry)
			e.fail(r, nil)
			e.recycle(r)
			return
		}
	}
	s.running = false
}

// runSomeTasks runs the oldest few and the newest, and leaves any others to the backstop.
func (e *Engine) runSomeTasks() {
	var some [shortSweep]*Request
	n := 0
	for r := range e.tasks.ends {
		some[n] = r
		n++
	}
	for _, r := range some[:n] {
		e.runTask(r)
	}
	if n == len(some) {
		e.backstop.Set()
	}
}

// runAllTasks is the backstop's part: no wait has come that finishes them.
func (e *Engine) runAllTasks() {
	for _, r := range e.tasks.items() {
		if !r.done && r.mode&(task|listening) == task {
			r.extra.overdue = true
			e.listen(r)
		}
		e.runTask(r)
	}
}

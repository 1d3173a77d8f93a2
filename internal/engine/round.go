package engine

import "context"

// Round is a non-blocking Exchange, which a Task polls as MPI_Testall would. It may be started again
// once it is over.
type Round struct {
	e        *Engine
	messages *waiter // nil unless it is under way
	receives []Message
	cause    error // why the messages have been withdrawn
}

// Poll starts x unless it is under way, and reports whether it is over. The caller keeps receives
// until then. If ctx has ended, the messages that are unmatched are withdrawn.
func (x *Round) Poll(ctx context.Context, c *Context, sends, receives []Message) (over bool, err error) {
	c.e.mu.Lock()
	defer c.e.unlock()
	if x.messages == nil {
		x.start(ctx, c, sends, receives)
		x.ask()
	}
	if err := ctx.Err(); err != nil {
		x.withdraw(err)
	}
	return x.test()
}

// The other methods need the lock.

func (x *Round) start(ctx context.Context, c *Context, sends, receives []Message) {
	w := c.e.newWaiter()
	c.startAll(ctx, w, sends, receives)
	w.sift()
	w.link()
	for _, r := range w.requests {
		c.e.expect(r)
	}
	x.e, x.messages, x.receives, x.cause, w.round = c.e, w, receives, nil, x
}

// test ends x if all its messages are over. The first that fails withdraws the others.
func (x *Round) test() (over bool, err error) {
	w := x.messages
	if w.failed != nil {
		x.withdraw(w.failed.err)
	}
	if w.missing > 0 {
		return false, nil
	}
	if w.failed != nil {
		err = x.cause
	}
	w.reportTypes(x.receives)
	x.messages, x.receives, w.round = nil, nil, nil
	x.e.dismiss(w)
	return true, err
}

// withdraw gives up the messages that are unmatched.
func (x *Round) withdraw(cause error) {
	if x.cause != nil || x.messages == nil {
		return
	}
	x.cause = cause
	for _, r := range x.messages.owned {
		x.e.withdraw(r, cause)
	}
}

// ask makes sure that a message fails if its peer has closed the context.
func (x *Round) ask() {
	for _, r := range x.messages.owned {
		r.ask()
	}
}

// reached makes sure that the task is run, now that a message has failed or the last is over.
func (x *Round) reached() {
	if x.e.spinners == 0 && x.e.listeners > 0 {
		x.e.startWorker()
	}
	x.e.backstop.Set()
}

package engine

import "context"

// Iexchange is an Exchange that goes on without its caller, behind one Handle. It is a Task, and may
// be started again once Then has been called.
type Iexchange struct {
	// Then runs without the lock when all the messages are over, and returns the error for the handle.
	Then func(err error) error

	round Round
	whole *Request
}

// Start begins x, which ctx gives up as it does a non-blocking collective. The caller keeps receives until Then.
func (x *Iexchange) Start(ctx context.Context, c *Context, sends, receives []Message) *Handle {
	e := c.e
	e.mu.Lock()
	x.round.start(ctx, c, sends, receives)
	x.whole = c.open(ctx, &Message{Peer: Any, Mode: Collective | work})
	x.whole.extras().round = &x.round
	h := e.detach(x.whole, "", 1)
	c.poll(x)
	e.unlock()
	return h
}

// Progress implements Task.
func (x *Iexchange) Progress() bool {
	e, whole := x.round.e, x.whole
	e.mu.Lock()
	over, err := x.round.test()
	if over {
		whole.extra.round = nil
	}
	e.unlock()
	if over {
		whole.Finish(x.Then(err))
	}
	return over
}

// Overdue implements Task.
func (x *Iexchange) Overdue() {
	x.round.e.mu.Lock()
	defer x.round.e.unlock()
	x.round.ask()
}

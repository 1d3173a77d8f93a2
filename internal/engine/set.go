package engine

import (
	"context"
	"slices"
)

// set is several requests as one Goal. It is reached when all have finished or any
// request of the engine has failed, or else, if anyOne, when one has finished.
type set struct {
	e        *Engine
	requests []*Request
	tickets  []*Ticket // theirs, if they have any
	anyOne   bool
	next     int    // those before it have finished
	asked    bool   // their peers know that they are waited for
	failures uint64 // the engine's count when they were last looked through
}

func (s *set) Reached() bool {
	if s.anyOne {
		return slices.ContainsFunc(s.requests, (*Request).Reached)
	}
	for s.next < len(s.requests) && s.requests[s.next].done.Load() {
		s.next++
	}
	return s.next == len(s.requests) || s.e.failures.Load() != s.failures
}

func (s *set) ask() {
	if !s.asked {
		s.asked = true
		for _, r := range s.requests {
			r.ask()
		}
	}
}

func (c *Context) addSend(s *set, m *Message) {
	if !c.sendNow(m) {
		r := c.e.free.requests.get()
		c.startSend(r, m)
		s.requests = append(s.requests, r)
	}
}

func (c *Context) addReceive(ctx context.Context, s *set, m *Message) *Request {
	r := c.e.free.requests.get()
	c.startReceive(ctx, r, m)
	s.requests = append(s.requests, r)
	return r
}

// dissolve recycles a set and its requests, which have all finished.
func (e *Engine) dissolve(s *set) {
	for _, r := range s.requests {
		e.recycle(r)
	}
	e.recycleSet(s)
}

func (e *Engine) recycleSet(s *set) {
	clear(s.requests)
	clear(s.tickets)
	if *s = (set{requests: s.requests[:0], tickets: s.tickets[:0]}); cap(s.requests) <= poolSize {
		e.free.sets.put(s)
	}
}

// waitAll waits until all of s have finished or one has failed, and returns that
// one. It reports false if ctx ends first.
func (e *Engine) waitAll(ctx context.Context, s *set) (*Request, bool) {
	for s.e = e; ; {
		s.failures = e.failures.Load()
		for _, r := range s.requests {
			if r.done.Load() && r.err != nil {
				return r, true
			}
		}
		if !e.wait(ctx, s) {
			return nil, false
		}
		if s.failures == e.failures.Load() {
			return nil, true
		}
	}
}

// completeAll waits for all of s. The first failure, or the end of ctx, withdraws
// those that are unmatched.
func (e *Engine) completeAll(ctx context.Context, s *set) error {
	failed, ok := e.waitAll(ctx, s)
	if ok && failed == nil {
		return nil
	}
	cause := ctx.Err()
	if failed != nil {
		cause = failed.err
	}
	e.withdrawAll(s, cause)
	if failed == nil && !slices.ContainsFunc(s.requests, func(r *Request) bool { return r.err != nil }) {
		return nil // all were matched in time
	}
	return cause
}

func (e *Engine) withdrawAll(s *set, cause error) {
	for _, r := range s.requests {
		e.withdraw(r, cause)
	}
	for _, r := range s.requests {
		e.wait(context.Background(), r)
	}
}

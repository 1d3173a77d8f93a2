package engine

import (
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
)

// The calls here are short cuts for a small message in host memory when nothing is
// unusual. Each either does all that the general call would, or nothing.

// QuickSpins is how often a short cut should look for what it waits for.
func (e *Engine) QuickSpins() int { return e.quickSpins }

// QuickSend is Send to a member. It reports whether it has sent data.
func (c *Context) QuickSend(data []byte, typ elem.Type, rank, tag int) bool {
	e := c.e
	e.mu.Lock()
	sent := c.quickSend(data, typ, rank, tag)
	e.mu.Unlock()
	return sent
}

// QuickIsend is QuickSend that returns a ticket, or nil.
func (c *Context) QuickIsend(data []byte, typ elem.Type, rank, tag int) (t *Ticket) {
	e := c.e
	e.mu.Lock()
	if c.quickSend(data, typ, rank, tag) {
		t = e.success()
	}
	e.mu.Unlock()
	return t
}

func (c *Context) quickSend(data []byte, typ elem.Type, rank, tag int) bool {
	e := c.e
	p, cost := &e.peers[c.group.members[rank]], len(data)+EnvelopeCost
	if p.express == nil || len(data) > p.limits.Eager || p.credit < cost || p.first != nil || p.held.first != nil ||
		p.gone || c.marks[p.rank]&(markGreeted|markClosed) != markGreeted || c.troubled.Load() ||
		!p.express.Put(p.rank, kindEager, int32(tag), c.id, uint64(typ), data) {
		return false
	}
	p.credit -= cost
	p.talked = true
	e.progress++
	return true
}

// QuickRecv is Recv from a member. If the next frame to arrive is the message, and comes
// soon, it fills buf and returns the length. Otherwise it returns -1.
func (c *Context) QuickRecv(buf []byte, typ elem.Type, rank, tag int) int {
	e := c.e
	p := &e.peers[c.group.members[rank]]
	if p.express == nil || e.queued.Load() != 0 || !p.express.Await(e.quickSpins) {
		return -1
	}
	n := -1
	e.mu.Lock()
	if len(e.deferred) == 0 && c.takesNext(p) {
		n = p.express.Take(p.rank, kindEager, int32(tag), c.id, uint64(typ), buf)
	}
	if n < 0 {
		e.mu.Unlock()
		return n
	}
	e.progress++
	e.repay(p, n)
	e.unlock()
	return n
}

// takesNext reports whether a receive from p may take the next frame from its link, past matching.
func (c *Context) takesNext(p *peer) bool {
	box := &c.boxes[0]
	return box.arrived.first == nil && box.posted.first == nil && !c.troubled.Load() && p.express != nil && !p.gone && p.heard && !p.capped
}

// arriveQuickly gives a whole message to the oldest posted receive, if that is plainly its
// own, and reports whether it did.
func (e *Engine) arriveQuickly(p *peer, h *contract.Header, body []byte) bool {
	c := e.recent
	if c == nil || c.id != h.Context {
		return false
	}
	posted := &c.boxes[h.Flags&flagCollective].posted
	first := posted.first
	if first == nil || first.pattern != (pattern{int32(p.rank), h.Tag}) {
		return false
	}
	r := first.item
	if r.extra != nil || !r.takesAsItIs(h.Type, len(body)) {
		return false
	}
	posted.remove(first)
	r.buffer.Store(body)
	e.finish(r, nil)
	if h.Flags&flagCollective == 0 {
		p.capped = false
		e.repay(p, len(body))
	}
	return true
}

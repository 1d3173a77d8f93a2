package engine

import (
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// A brief message has up to contract.BriefSize bytes. After a pause much of its time is the fetching
// of code, so each side is one function with the lane's steps inlined.

// BriefSend is QuickSend for such a message.
func (c *Context) BriefSend(data []byte, typ elem.Type, rank, tag int) bool {
	e := c.e
	p := &e.peers[c.group.members[rank]]
	r := p.rail
	if r == nil {
		return false
	}
	e.mu.Lock()
	place := r.Tail.Load()
	if !c.sendsNext(p, len(data)) || !r.HasRoom(place) {
		e.mu.Unlock()
		return false
	}
	if !r.Claim(place) {
		*r.Intent = 0
		e.mu.Unlock()
		return false
	}
	cell := &r.Out[place%contract.Cells]
	contract.CopySmall(cell.Inline[:], data)
	if r.Seal(cell, place, c.label(typ, tag), len(data)); r.InRun(place) {
		vec.Own(r.Line(place + r.Ahead))
	}
	e.spend(p, len(data))
	if e.mu.Unlock(); r.Due(place) {
		e.ring(p, place)
	}
	return true
}

// BriefRecv is QuickRecv for such a message that fills buf, and reports whether it has taken one.
func (c *Context) BriefRecv(buf []byte, typ elem.Type, rank, tag int) bool {
	e := c.e
	p := &e.peers[c.group.members[rank]]
	r := p.rail
	if r == nil || e.queued.Load() != 0 {
		return false
	}
	if e.mu.Lock(); len(e.deferred) > 0 || !c.awaitsNext(p) {
		e.mu.Unlock()
		return false
	}
	place := r.Next.Load()
	cell := &r.In[place%contract.Cells]
	flag, looks, misses := cell.Flag.Load(), min(e.quickSpins, briefLooks), 0
	holds := r.HoldsOff && r.Asked && looks > 0 && !contract.Names(flag, place)
	if holds {
		r.Delay.Wait()
		flag = cell.Flag.Load()
	}
	for ; !contract.Names(flag, place) && misses < looks; misses++ {
		flag = cell.Flag.Load()
	}
	if holds {
		r.Delay.Learn(misses)
	}
	if flag != contract.Flag(place, r.Peer, len(buf)) || *cell.Header.Label() != c.label(typ, tag) {
		e.mu.Unlock()
		return false
	}
	if r.Answers() {
		vec.Own(r.Line(r.Tail.Load()))
	}
	contract.CopySmall(buf, cell.Inline[:len(buf)])
	if vec.Publish(r.Next, place+1); (place+1)%contract.HeadEvery == 0 {
		p.lane.Vacate(place + 1)
	}
	if e.owes(p, len(buf)) {
		e.postCredit(p)
		e.settleCredit()
	}
	e.mu.Unlock()
	return true
}

package shm

import (
	"slices"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// Lane implements contract.Express.
func (l *Link) Lane(rank int) contract.Lane { return &l.peers[l.index[rank]] }

// layRail takes the queues by index: a check of a pointer for nil would fault in a page of each.
func (p *peer) layRail() {
	l := p.link
	q, inbox := &l.queues[p.index], &l.queues[l.self]
	p.rail = contract.Rail{
		Out: q.cells[:], Tail: &q.tail, Pressing: &q.pressing, Level: &p.status.level, Peer: p.index,
		In: inbox.cells[:], Next: &l.next, Intent: &l.own.intent, Self: l.self,
		Ahead: ownAhead, Early: answerEarly, HoldsOff: holdsOff,
		Sole: len(l.peers) == 2, // a rank's messages to itself take another link
	}
}

// Rail implements contract.Lane.
func (p *peer) Rail() *contract.Rail { return &p.rail }

// Vacate implements contract.Lane.
func (p *peer) Vacate(head uint64) { p.link.makeRoom(head) }

// Prepare implements contract.Lane. The receiver is polling the cell, and it takes about as
// long to get its line back as to check the call and take the lock.
func (p *peer) Prepare() { vec.Own(p.rail.Line(p.queue.tail.Load())) }

// Put implements contract.Lane.
func (p *peer) Put(label contract.Label, body []byte) (uint64, bool) {
	q, place := p.queue, p.queue.tail.Load()
	if !p.rail.HasRoom(place) || !p.rail.Claim(place) { // claim's first try, without the call
		var ok bool
		if place, ok = p.claim(); !ok {
			return 0, false
		}
	}
	c := &q.cells[place%cells]
	if len(body) > inlineSize {
		vec.Copy(q.bodies[place%cells][:], body)
	} else {
		contract.CopySmall(c.Inline[:], body)
	}
	p.rail.Seal(c, place, label, len(body))
	p.follow(place, len(body))
	return place, true
}

// Ring implements contract.Lane.
func (p *peer) Ring(place uint64) { p.link.ring(p.index, p.rail.Urgency(place, contract.Quiet)) }

// Post implements contract.Lane.
func (p *peer) Post(label contract.Label, id, n uint64, body []byte) bool {
	place, ok := p.claim()
	if !ok {
		return false
	}
	q, urgency := p.queue, label.Urgency()
	if urgency > contract.Quiet { // before the cell is written, or its poller would take the line back
		q.press(urgency, place)
	}
	c := &q.cells[place%cells]
	if len(body) > inlineSize {
		vec.Copy(q.bodies[place%cells][:], body)
	} else if len(body) > 0 {
		contract.CopySmall(c.Inline[:], body)
	}
	*c.Header.Label(), c.Header.ID, c.Header.Len = label, id, n
	q.publish(place, p.link.self, len(body))
	p.refusals = 0
	if urgency = p.rail.Urgency(place, urgency); p.status.level.Load() <= uint32(urgency) {
		p.link.ring(p.index, urgency)
	}
	return true
}

// follow gets ready for the place after one that Put has filled with n bytes.
func (p *peer) follow(place uint64, n int) {
	q := p.queue
	if p.rail.InRun(place) {
		vec.Own(p.rail.Line(place + ownAhead))
	}
	if n > inlineSize && n <= demoted {
		p.written = q.bodies[place%cells][:n]
	}
	// Only a queue's one busy sender can tell that the next place will be its own too.
	if n > inlineSize && place == p.next && p.rail.HasRoom(place+1) {
		vec.Own(q.bodies[(place+1)%cells][:n])
	}
	p.next = place + 1
}

// Await implements contract.Lane.
func (p *peer) Await(spins int) bool {
	place := p.link.next.Load()
	return await(&p.link.inbox.cells[place%cells], place, spins)
}

// Take implements contract.Lane.
func (p *peer) Take(label contract.Label, buf []byte, spins int) int {
	l := p.link
	place := l.next.Load()
	c := &l.inbox.cells[place%cells]
	flag := c.Flag.Load()
	if !contract.Names(flag, place) {
		if spins > 0 && p.written != nil {
			p.demote(c, place)
		}
		for ; !contract.Names(flag, place); flag = c.Flag.Load() { // await, without the call
			if spins--; spins < 0 {
				return contract.NoFrame
			} else if uint(spins)%pauseEvery == 1 {
				vec.Pause()
			}
		}
		if p.rail.Answers() {
			p.Prepare()
		}
	}
	sender, h, body := l.inbox.read(place, flag)
	if sender != p.index || *h.Label() != label || len(body) > len(buf) {
		return contract.OtherFrame
	}
	contract.CopySmall(buf, body)
	if vec.Publish(&l.next, place+1); (place+1)%contract.HeadEvery == 0 { // and pass
		l.makeRoom(place + 1)
	}
	return len(body)
}

// demote spends the wait for a place on pushing out what the peer is about to read. That costs a
// sender 20 ns a line, so one that has other work leaves it.
func (p *peer) demote(c *contract.Cell, place uint64) {
	const piece = 256
	for b := range slices.Chunk(p.written, piece) {
		if contract.Names(c.Flag.Load(), place) {
			break
		}
		vec.Demote(b)
	}
	p.written = nil
}

// Peek implements contract.Lane.
func (p *peer) Peek(spins int) (*contract.Header, []byte) {
	l := p.link
	place := l.next.Load()
	if c := &l.inbox.cells[place%cells]; await(c, place, spins) {
		if sender, h, body := l.inbox.read(place, c.Flag.Load()); sender == p.index {
			return h, body
		}
	}
	return nil, nil
}

// Skip implements contract.Lane.
func (p *peer) Skip() { p.link.pass(p.link.next.Load()) }

// pass consumes the frame at the next place.
func (l *Link) pass(place uint64) {
	if vec.Publish(&l.next, place+1); (place+1)%contract.HeadEvery == 0 {
		l.makeRoom(place + 1)
	}
}

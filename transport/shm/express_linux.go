package shm

import (
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// Lane implements contract.Express.
func (l *Link) Lane(rank int) contract.Lane { return &l.peers[l.index[rank]] }

// Prepare implements contract.Lane. The receiver is polling the cell, and it takes about as
// long to get its line back as to check the call and take the lock.
func (p *peer) Prepare() { vec.Own(p.queue.cells[p.queue.tail.Load()%cells].inline[:1]) }

// Put implements contract.Lane.
func (p *peer) Put(label contract.Label, body []byte) (uint64, bool) {
	q, place := p.queue, p.queue.tail.Load()
	if int64(place-p.head) >= cells || !p.claimAt(place) { // claim's first try, without the call
		var ok bool
		if place, ok = p.claim(); !ok {
			return 0, false
		}
	}
	c := &q.cells[place%cells]
	if len(body) > inlineSize {
		vec.Copy(q.bodies[place%cells][:], body)
	} else {
		contract.CopySmall(c.inline[:], body)
	}
	*c.header.Label(), c.header.ID, c.header.Len = label, 0, 0
	vec.Publish(&c.flag, flagOf(place, p.link.self, len(body)))
	p.follow(place, len(body))
	return place, true
}

// Due implements contract.Lane.
func (p *peer) Due(place uint64) bool {
	return p.status.level.Load() <= uint32(p.queue.urgencyFrom(place, contract.Quiet))
}

// Ring implements contract.Lane.
func (p *peer) Ring(place uint64) { p.link.ring(p.index, p.queue.urgencyFrom(place, contract.Quiet)) }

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
		contract.CopySmall(c.inline[:], body)
	}
	*c.header.Label(), c.header.ID, c.header.Len = label, id, n
	q.publish(place, p.link.self, len(body))
	p.refusals = 0
	if urgency = q.urgencyFrom(place, urgency); p.status.level.Load() <= uint32(urgency) {
		p.link.ring(p.index, urgency)
	}
	return true
}

// follow gets ready for the place after one that Put has filled with n bytes.
func (p *peer) follow(place uint64, n int) {
	q := p.queue
	// Only in a run of messages: where the two take turns, the receiver would have the line back by then.
	if ahead := place + ownAhead; p.asked && int64(ahead-p.head) < cells {
		vec.Own(q.cells[ahead%cells].inline[:1]) // which shares its line with the flag
	}
	// Only a queue's one busy sender can tell that the next place will be its own too.
	if n > inlineSize && place == p.next && int64(place+1-p.head) < cells {
		vec.Own(q.bodies[(place+1)%cells][:n])
	}
	p.next, p.asked = place+1, true
}

// Await implements contract.Lane.
func (p *peer) Await(spins int) bool {
	place := p.link.next.Load()
	return p.link.inbox.cells[place%cells].await(place, spins)
}

// Take implements contract.Lane.
func (p *peer) Take(label contract.Label, buf []byte, spins int) int {
	l := p.link
	place := l.next.Load()
	c := &l.inbox.cells[place%cells]
	flag := c.flag.Load()
	if !names(flag, place) {
		for ; !names(flag, place); flag = c.flag.Load() { // await, without the call
			if spins--; spins < 0 {
				return contract.NoFrame
			} else if uint(spins)%pauseEvery == 1 {
				vec.Pause()
			}
		}
		if answerEarly && p.asked { // the two take turns, so an answer is likely
			p.asked = false
			p.Prepare()
		}
	}
	sender, h, body := l.inbox.read(place, flag)
	if sender != p.index || *h.Label() != label || len(body) > len(buf) {
		return contract.OtherFrame
	}
	contract.CopySmall(buf, body)
	if vec.Publish(&l.next, place+1); (place+1)%headEvery == 0 { // and pass
		l.makeRoom(place + 1)
	}
	return len(body)
}

// Peek implements contract.Lane.
func (p *peer) Peek(spins int) (*contract.Header, []byte) {
	l := p.link
	place := l.next.Load()
	if c := &l.inbox.cells[place%cells]; c.await(place, spins) {
		if sender, h, body := l.inbox.read(place, c.flag.Load()); sender == p.index {
			return h, body
		}
	}
	return nil, nil
}

// Skip implements contract.Lane.
func (p *peer) Skip() { p.link.pass(p.link.next.Load()) }

// pass consumes the frame at the next place.
func (l *Link) pass(place uint64) {
	if vec.Publish(&l.next, place+1); (place+1)%headEvery == 0 {
		l.makeRoom(place + 1)
	}
}

package shm

import (
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// Put implements contract.Express.
func (l *Link) Put(rank int, kind uint8, tag int32, context, typ uint64, body []byte) bool {
	to := int(l.index[rank])
	p, q := &l.peers[to], &l.queues[to]
	place, ok := q.claim(&p.head, l.own, to)
	if !ok {
		return false
	}
	c := &q.cells[place%cells]
	if len(body) > inlineSize {
		vec.Copy(q.bodies[place%cells][:], body)
	} else {
		contract.CopySmall(c.inline[:], body)
	}
	h := &c.header
	h.Kind, h.Flags, h.Urgency, h.Tag = kind, 0, contract.Quiet, tag
	h.Context, h.Type, h.ID, h.Len = context, typ, 0, 0
	q.publish(place, l.self, len(body))
	if ahead := place + ownAhead; int64(ahead-p.head) < cells {
		vec.Own(q.cells[ahead%cells].inline[:1]) // which shares its line with the flag
	}
	if urgency := q.urgencyFrom(place, contract.Quiet); l.statuses[to].level.Load() <= uint32(urgency) {
		l.ring(to, urgency)
	}
	// Only a queue's one busy sender can tell that the next place will be its own too.
	if len(body) > inlineSize && place == p.next && int64(place+1-p.head) < cells {
		vec.Own(q.bodies[(place+1)%cells][:len(body)])
	}
	p.next = place + 1
	return true
}

// Await implements contract.Express.
func (l *Link) Await(spins int) bool {
	place := l.next.Load()
	for ; spins >= 0; spins-- {
		if _, filled := l.inbox.filled(place); filled {
			return true
		}
		if spins%pauseEvery == 0 {
			vec.Pause()
		}
	}
	return false
}

// Take implements contract.Express.
func (l *Link) Take(rank int, kind uint8, tag int32, context, typ uint64, buf []byte) int {
	place := l.next.Load()
	flag, filled := l.inbox.filled(place)
	if !filled {
		return -1
	}
	sender, h, body := l.inbox.read(place, flag)
	if sender != int(l.index[rank]) || h.Kind != kind || h.Flags != 0 || h.Tag != tag || h.Context != context || h.Type != typ || len(body) > len(buf) {
		return -1
	}
	contract.CopySmall(buf, body)
	vec.Publish(&l.next, place+1)
	if (place+1)%headEvery == 0 {
		l.makeRoom(place + 1)
	}
	return len(body)
}

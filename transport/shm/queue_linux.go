package shm

import (
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// queue is a rank's one inbox, with many senders. Places are numbered for ever, and
// place p uses cell p mod cells.
//
// A sender claims a place by compare-and-swap on tail, if it is less than cells
// ahead of head; a store will do for the only sender. It fills the cell, then stores
// the flag, which names the place. The receiver loads the flag of the place at its
// head, reads the cell, then stores head.
// All of these are sequentially consistent atomics, so on arm64 too a cell is written
// before its flag is seen, and read before it is claimed again.
//
// To sleep, the receiver stores its level and then looks at the flag; a sender stores
// the flag and then looks at the level. One of them sees the other's store. A sender
// that waits for room pairs wanted with head in the same way.
//
// A poll stops at a place that is claimed and not filled, so a ring for a frame behind
// that place may be in vain. A frame above Quiet therefore raises pressing before its
// flag is stored, and every sender looks at pressing after storing its own: it rings
// for the frames that it has held up too. A sender that finds no room does as an Urgent
// frame would. model/queue.pml checks all of this.
type queue struct {
	// Go's check for a nil pointer reads the first byte, also while the receiver polls, so
	// what comes first is never written.
	_ [128]byte

	pressing [2]atomic.Uint64 // the latest places of a Transfer and of an Urgent frame
	_        [112]byte

	tail atomic.Uint64
	_    [120]byte

	head   atomic.Uint64
	wanted atomic.Uint32 // set by a starved sender, cleared by the receiver
	_      [116]byte

	cells  [cells]contract.Cell
	bodies [cells][bodySize]byte // for the bodies that do not fit their cell
}

// claim returns a place in p's queue, or false if that is full.
func (p *peer) claim() (uint64, bool) {
	for {
		place := p.queue.tail.Load()
		if !p.rail.HasRoom(place) {
			if p.rail.Head = p.queue.head.Load(); !p.rail.HasRoom(place) {
				p.link.own.intent = 0
				return 0, false
			}
		}
		if p.rail.Claim(place) {
			return place, true
		}
	}
}

func (q *queue) fill(place uint64, sender int, h *contract.Header, body *contract.Body) {
	c := &q.cells[place%cells]
	if body.Len > inlineSize {
		body.CopyTo(q.bodies[place%cells][:])
	} else if body.Len > 0 {
		body.CopyTo(c.Inline[:])
	}
	to := &c.Header // field by field, as the engine has just written them
	to.Kind, to.Flags, to.Urgency, to.Tag = h.Kind, h.Flags, h.Urgency, h.Tag
	to.Context, to.Type, to.ID, to.Len = h.Context, h.Type, h.ID, h.Len
	if h.Urgency > contract.Quiet {
		q.press(h.Urgency, place)
	}
	q.publish(place, sender, body.Len)
}

// press has those who have yet to fill an earlier place ring with this urgency.
func (q *queue) press(urgency contract.Urgency, place uint64) {
	latest := &q.pressing[min(urgency, contract.Urgent)-contract.Transfer]
	for old := latest.Load(); old < place && !latest.CompareAndSwap(old, place); {
		old = latest.Load()
	}
}

func (q *queue) publish(place uint64, sender, bodyLen int) {
	vec.Announce(&q.cells[place%cells].Flag, contract.Flag(place, sender, bodyLen))
}

// filled returns the flag of a place, and whether its sender has stored it.
func (q *queue) filled(place uint64) (uint64, bool) {
	flag := q.cells[place%cells].Flag.Load()
	return flag, contract.Names(flag, place)
}

// await reports whether c holds a place, looking up to this many times more.
func await(c *contract.Cell, place uint64, spins int) bool {
	for ; !contract.Names(c.Flag.Load(), place); spins-- {
		if spins == 0 {
			return false
		}
		if uint(spins)%pauseEvery == 1 {
			vec.Pause()
		}
	}
	return true
}

// read returns the frame at a filled place.
func (q *queue) read(place, flag uint64) (sender int, h *contract.Header, body []byte) {
	c := &q.cells[place%cells]
	sender, n := contract.Filler(flag)
	if n > inlineSize {
		return sender, &c.Header, q.bodies[place%cells][:n]
	}
	return sender, &c.Header, c.Inline[:n]
}

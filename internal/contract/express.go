package contract

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gorun/gorun/internal/vec"
)

// Express is a Link with short cuts.
type Express interface {
	Lane(peer int) Lane
}

// Lane has the short cuts to and from one peer. Put and Take are for a Quiet frame whose header is only
// a Label. They, Vacate, Ring, Post, Peek and Skip are called like Send and Poll, and the others like Ready.
type Lane interface {
	// Rail returns the same each time.
	Rail() *Rail

	// Vacate shows the senders that the places before head have been read through the Rail.
	Vacate(head uint64)

	// Prepare says that a Put follows at once.
	Prepare()

	// Put is Send, but wakes nobody. It reports whether the frame was Taken, and otherwise has done
	// nothing. The caller then unlocks its mutex, which spares Put a fence of its own, and asks Rail.Due.
	Put(label Label, body []byte) (place uint64, taken bool)

	// Ring wakes the peer for a place that is due.
	Ring(place uint64)

	// Post is all of that for any frame: the rest of its header is id and n. A Sink may call it too.
	Post(label Label, id, n uint64, body []byte) bool

	// Await reports whether a frame has arrived from any peer, looking up to this many times more.
	Await(spins int) bool

	// Take is Await, and then consumes the next frame if it is this one and its body fits.
	// It returns the body's length, or else NoFrame or OtherFrame.
	Take(label Label, body []byte, spins int) int

	// Peek is Await, and then returns the next frame if it is from this peer, or nil. The frame
	// stays where it is, until Skip consumes it.
	Peek(spins int) (*Header, []byte)
	Skip()
}

// What Take returns when it takes nothing.
const (
	NoFrame    = -1
	OtherFrame = -2
)

// Label is the first words of a Header.
type Label struct{ lead, context, typ uint64 }

// NewLabel makes one in registers.
func NewLabel(kind, flags uint8, urgency Urgency, tag int32, context, typ uint64) Label {
	if cpu.IsBigEndian {
		return Label{uint64(kind)<<56 | uint64(flags)<<48 | uint64(urgency)<<40 | uint64(uint32(tag)), context, typ}
	}
	return Label{uint64(kind) | uint64(flags)<<8 | uint64(urgency)<<16 | uint64(tag)<<32, context, typ}
}

// Urgency returns the frame's.
func (l Label) Urgency() Urgency {
	if cpu.IsBigEndian {
		return Urgency(l.lead >> 40)
	}
	return Urgency(l.lead >> 16)
}

// Label returns the start of h.
func (h *Header) Label() *Label { return (*Label)(unsafe.Pointer(h)) }

// CopySmall is vec.Copy, without the call for the commonest short message, one word.
func CopySmall(dst, src []byte) {
	if len(src) == 8 {
		*(*[8]byte)(dst) = [8]byte(src)
	} else {
		copyOther(dst, src)
	}
}

// copyOther keeps CopySmall cheap enough to be inlined.
//
//go:noinline
func copyOther(dst, src []byte) { vec.Copy(dst, src) }

package contract

import (
	"sync/atomic"

	"github.com/gorun/gorun/internal/holdoff"
	"github.com/gorun/gorun/internal/vec"
)

// Cells is the depth of a queue in shared memory: two windows of the usual 64 messages.
const Cells = 128

// InlineSize is the longest body that lies in its Cell, and BriefSize the longest on its flag's cache line.
const InlineSize, BriefSize = 128 - 8 - HeaderSize, 64 - 8 - HeaderSize

// HeadEvery is how many places a receiver reads before it shows its progress to the senders.
const HeadEvery = 16

// Cell is two cache lines of a queue.
type Cell struct {
	Flag   atomic.Uint64
	Header Header
	Inline [InlineSize]byte
}

// Flag says that a sender has filled a place with a body of n bytes.
func Flag(place uint64, sender, n int) uint64 { return (place+1)<<32 | uint64(sender)<<16 | uint64(n) }

// Names reports whether a flag is that of a place.
func Names(flag, place uint64) bool { return uint32(flag>>32) == uint32(place+1) }

// Filler returns the rest of what a flag says.
func Filler(flag uint64) (sender, n int) { return int(uint16(flag >> 16)), int(uint16(flag)) }

// Intent names a place of a receiver's queue.
func Intent(receiver int, place uint64) uint64 { return uint64(receiver+1)<<48 | place&(1<<48-1) }

// Rail is the two queues of a Lane, laid open so that the engine can inline the steps of the
// shortest messages. Package shm describes the protocol. The engine's lock guards all but Due and Line.
type Rail struct {
	Out, In    []Cell // the peer's queue and this rank's; checking an array for nil would read a polled line
	Tail, Next *atomic.Uint64
	Head       uint64 // this rank's last sight of the peer's
	Intent     *uint64
	Pressing   *[2]atomic.Uint64
	Level      *atomic.Uint32

	Self, Peer int    // as flags and intents name them
	Ahead      uint64 // how many cells ahead a run of messages takes lines over
	Early      bool   // an answer's line is taken over as soon as its question has come
	Sole       bool   // no other rank sends to the peer
	Asked      bool   // this rank has sent since it last waited for the peer
	HoldsOff   bool   // a brief answer that is not there at once is looked for again after Delay

	Delay holdoff.Delay
}

// HasRoom reports whether a place of the peer's queue is known to have been vacated.
func (r *Rail) HasRoom(place uint64) bool { return int64(place-r.Head) < Cells }

// Claim tries for the place at the tail, which has room.
func (r *Rail) Claim(place uint64) bool {
	*r.Intent = Intent(r.Peer, place) // published by the write to the tail
	if r.Sole {
		vec.Publish(r.Tail, place+1)
		return true
	}
	return r.Tail.CompareAndSwap(place, place+1)
}

// Seal finishes a claimed cell whose body has n bytes. A fence and Due must follow.
func (r *Rail) Seal(c *Cell, place uint64, label Label, n int) {
	*c.Header.Label(), c.Header.ID, c.Header.Len = label, 0, 0
	vec.Publish(&c.Flag, Flag(place, r.Self, n))
}

// Line returns a byte on the cache line of the flag of a place in the peer's queue.
func (r *Rail) Line(place uint64) []byte { return r.Out[place%Cells].Inline[:1] }

// InRun notes that a place has been filled, and reports whether the Line that is Ahead of it should
// be taken over. Where the two take turns, the receiver would have it back before it is written.
func (r *Rail) InRun(place uint64) bool {
	run := r.Asked && r.HasRoom(place+r.Ahead)
	r.Asked = true
	return run
}

// Answers notes that a frame has been waited for, and reports whether the Line of the tail should be
// taken over: the two take turns, so an answer is likely.
func (r *Rail) Answers() bool {
	turns := r.Asked && r.Early
	r.Asked = r.Asked && !turns
	return turns
}

// Urgency returns the greatest of a place just filled and of those behind it.
func (r *Rail) Urgency(place uint64, own Urgency) Urgency {
	switch {
	case r.Pressing[1].Load() > place:
		return Urgent
	case r.Pressing[0].Load() > place:
		return max(own, Transfer)
	}
	return own
}

// Due reports whether Lane.Ring has to follow a Quiet frame, since the peer may have to be woken.
func (r *Rail) Due(place uint64) bool { return r.Level.Load() <= uint32(r.Urgency(place, Quiet)) }

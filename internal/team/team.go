// Package team lets the members of a communicator on one host meet in shared
// memory.
//
// Each member has a seat on the Board, with two notes and two halves of scratch
// memory that it uses in turn. A note starts with a flag. Only its owner writes a
// seat: it fills the note and the scratch, then stores the meeting's number in the
// flag. Having seen every flag, a member may read every note and scratch half until
// it goes to the next meeting. The owner writes that half again only after the next
// meeting, so no reader is left by then. Go's atomics are sequentially consistent,
// on arm64 too, and nothing else orders these accesses.
//
// A member that wants to leave a meeting first marks its flag as wavering, then
// looks again: if all have arrived it stays. One that has seen all arrive looks
// again too, for waverers. So either every member passes a meeting or none does.
package team

import (
	"cmp"
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/vec"
)

// A flag is the context's ID, plus states times the meeting's number, plus one of:
const (
	present = iota
	wavering
	withdrawn
	states = 4
)

const flagSize = 8

// NoteSize is the room in a note.
const NoteSize = contract.NoteSize - flagSize

// scanWidth is how many flags are loaded before the first is tested, so that their
// cache misses overlap.
const scanWidth = 32

// pauseEvery is how many looks at the flags go to one pause, which is as long as several.
const pauseEvery = 8

// Team is one member's side of the meetings. One goroutine uses it at a time.
type Team struct {
	hall    *Hall
	context *engine.Context
	members []int // ranks of the context
	others  []int // the other members' world ranks
	self    int
	spins   int // looks at the flags before the engine takes over the wait

	seats []seat
	flags [2][]*atomic.Uint64 // by parity and member
	notes [2][][]byte         // likewise
	// A line that another core has read may have moved there. So flags has this member's
	// copy of its own, and shown the one that the others read.
	copies [2]atomic.Uint64
	shown  [2]*atomic.Uint64

	unseen int    // members whose seats have not been found
	step   uint64 // the number of the last meeting

	want  uint64 // the flag of a member present at it
	next  int    // members before this one have been seen there
	calm  uint64 // a value of Context.Trouble at which all was well
	watch uint64 // the last value looked into
	err   error  // from mapping a seat
}

type seat struct {
	index   int // -1 until found
	scratch [2][]byte
}

// nobody is the flag of a member whose seat has not been found.
var nobody atomic.Uint64

// Note returns this member's note for the next meeting.
func (t *Team) Note() []byte { return t.notes[(t.step+1)&1][t.self] }

// Scratch returns this member's scratch memory for the next meeting.
func (t *Team) Scratch() []byte { return t.seats[t.self].scratch[(t.step+1)&1] }

// Half returns which of its two halves of scratch memory each member has for the next meeting.
func (t *Team) Half() int { return int(t.step+1) & 1 }

// Notes returns every member's note at the last meeting.
func (t *Team) Notes() [][]byte { return t.notes[t.step&1] }

// ScratchOf returns a member's scratch memory at the last meeting.
func (t *Team) ScratchOf(member int) []byte { return t.seats[member].scratch[t.step&1] }

func (t *Team) sit(member, index int) error {
	notes, scratch, err := t.hall.board.Seat(t.context.Group().World(t.members[member]), index)
	if err != nil {
		return err
	}
	s, half := &t.seats[member], len(scratch)/2
	s.index = index
	for parity := range 2 {
		note := notes[parity*contract.NoteSize:][:contract.NoteSize]
		t.flags[parity][member] = (*atomic.Uint64)(unsafe.Pointer(&note[0]))
		t.notes[parity][member], s.scratch[parity] = note[flagSize:], scratch[parity*half:][:half:half]
		if member == t.self {
			t.shown[parity], t.flags[parity][member] = t.flags[parity][member], &t.copies[parity]
		}
	}
	t.unseen--
	return nil
}

// seek looks for the seats of the members that have not been seen yet.
func (t *Team) seek() {
	for member := range t.seats {
		if t.seats[member].index >= 0 || t.err != nil {
			continue
		}
		index := t.hall.find(t.context.Group().World(t.members[member]), t.context.ID(), t.seats[t.self].index)
		if index >= 0 {
			t.err = t.sit(member, index)
		}
	}
}

func (t *Team) arrive() {
	t.step++
	t.want, t.next, t.watch = t.context.ID()+t.step*states, 0, t.calm
	vec.Publish(&t.copies[t.step&1], t.want)
	vec.Announce(t.shown[t.step&1], t.want)
}

// complete reports whether every member has been seen present.
func (t *Team) complete() bool {
	if t.unseen > 0 {
		t.seek()
	}
	for flags := t.flags[t.step&1]; t.next < len(flags); {
		end := min(t.next+scanWidth, len(flags))
		if !t.allPresent(flags[t.next:end]) {
			return false
		}
		t.next = end
	}
	return true
}

// soon reports whether every member is seen present within a moment.
func (t *Team) soon() bool {
	flags := t.flags[t.step&1]
	for spins := t.spins; !t.allPresent(flags); spins-- {
		if spins == 0 {
			return t.afterTurns(flags)
		}
		if spins%pauseEvery == 0 {
			vec.Pause()
		}
	}
	return true
}

// afterTurns is the end of soon for a member that shares its core.
func (t *Team) afterTurns(flags []*atomic.Uint64) bool {
	for turns := t.context.Engine().QuickYields(); turns > 0 && t.unseen == 0; turns-- {
		if engine.Yield(); t.allPresent(flags) {
			return true
		}
	}
	return false
}

func (t *Team) allPresent(flags []*atomic.Uint64) bool {
	var differ uint64
	for _, flag := range flags {
		differ |= flag.Load() ^ t.want
	}
	return differ == 0
}

// state returns a member's state at this meeting, or more than withdrawn if it has
// not arrived.
func (t *Team) state(member int) uint64 { return t.flags[t.step&1][member].Load() - t.want }

// Reached is for the engine: the meeting is complete, or needs a closer look.
func (t *Team) Reached() bool { return t.complete() || t.context.Trouble() != t.watch || t.err != nil }

// Overdue is for the engine: it asks whether the members have closed the context.
// It runs beside Reached, so it cannot look at who is missing.
func (t *Team) Overdue() {
	for _, rank := range t.members {
		t.context.Ask(rank)
	}
}

// Meet waits for every member, as a part of collective number seq. It fails, on
// every member, if ctx ends or the collective is doomed before all have arrived.
func (t *Team) Meet(ctx context.Context, seq uint64) error {
	if t.arrive(); t.soon() && t.allPresent(t.flags[t.step&1]) {
		t.hall.board.Wake(t.others)
		return nil
	}
	for {
		var err error
		if !t.context.Engine().Await(ctx, t) {
			err = ctx.Err()
		} else if t.complete() && t.allPresent(t.flags[t.step&1]) {
			t.hall.board.Wake(t.others)
			return nil
		} else {
			t.next = 0
			err = t.examine(seq)
		}
		if err != nil {
			if t.leave() {
				return err
			}
			ctx = context.Background()
		}
	}
}

// examine returns why this meeting cannot take place, or nil.
func (t *Team) examine(seq uint64) error {
	if t.err != nil {
		return t.err
	}
	t.watch = t.context.Trouble()
	calm := true
	for member, rank := range t.members {
		if err := t.context.Absence(rank); err != nil {
			calm = false
			t.seek()
			// One that died wavering has not left.
			t.flags[t.step&1][member].CompareAndSwap(t.want+wavering, t.want)
			if t.state(member) >= withdrawn {
				return cmp.Or(t.context.Doom(seq), err) // it may have left for another's fault
			}
		}
	}
	if err := t.context.Doom(seq); err != nil {
		return err
	}
	if calm && t.context.Doom(^uint64(0)) == nil {
		t.calm = t.watch
	}
	return nil
}

// leave withdraws from this meeting, or reports false if it is too late.
func (t *Team) leave() bool {
	own := t.shown[t.step&1]
	own.Store(t.want + wavering)
	t.seek()
	for member := range t.members {
		if t.state(member) > wavering {
			own.Store(t.want + withdrawn)
			return true
		}
	}
	own.Store(t.want)
	t.next = 0
	return false
}

// Rejoin is a further meeting of members that have passed Meet and may be using each
// other's memory. It waits for all that live, whatever else happens, and fails if
// one does not.
func (t *Team) Rejoin() error {
	if t.arrive(); t.soon() {
		t.hall.board.Wake(t.others)
		return nil
	}
	var lost error
	for t.context.Engine().Await(context.Background(), t); !t.complete(); t.context.Engine().Await(context.Background(), t) {
		t.watch = t.context.Trouble()
		calm := true
		for member, rank := range t.members {
			if err := t.context.Absence(rank); err != nil {
				if calm = false; t.state(member) != present {
					lost = cmp.Or(lost, err)
					t.flags[t.step&1][member] = t.flags[t.step&1][t.self]
				}
			}
		}
		if calm && t.context.Doom(^uint64(0)) == nil {
			t.calm = t.watch
		}
	}
	t.hall.board.Wake(t.others)
	return lost
}

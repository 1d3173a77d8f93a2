package team

import (
	"sync/atomic"
	"unsafe"

	"github.com/gorun/gorun/internal/contract"
)

// TrayMembers is the largest team that has trays.
const TrayMembers = 16

// side is what serves every second meeting.
type side struct {
	notes, scratch [][]byte

	flags []*atomic.Uint64 // with Team.copy for this member's
}

// nobody stands for a member whose seat has not been found.
var nobody Line

func (t *Team) last() *side   { return &t.sides[t.step&1] }
func (t *Team) coming() *side { return &t.sides[t.Half()] }

// Half returns which of its notes and halves of scratch memory each member has for the next meeting.
func (t *Team) Half() int { return int(t.step+1) & 1 }

// Note returns this member's note for the next meeting.
func (t *Team) Note() []byte {
	return unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(t.Line()), flagSize)), NoteSize) // a check for nil would read the line
}

// Scratch returns this member's scratch memory for the next meeting.
func (t *Team) Scratch() []byte { return t.coming().scratch[t.self] }

// Notes returns every member's note at the last meeting.
func (t *Team) Notes() [][]byte { return t.last().notes }

// Scratches returns every member's scratch memory at the last meeting.
func (t *Team) Scratches() [][]byte { return t.last().scratch }

// Trays returns the tray that this member holds with each other, or none in a large team.
func (t *Team) Trays() [][]byte { return t.trays[t.swapped] }

// SwapTrays hands each tray to its other member, and takes that one's. Either all members
// call it after a meeting, or none.
func (t *Team) SwapTrays() { t.swapped ^= 1 }

// TraySize returns the length of each tray.
func (t *Team) TraySize() int { return len(t.trays[0][t.self]) }

// lay finds the trays that a member's seat has for this one, or its own for all.
func (t *Team) lay(member int, memory []byte) {
	// An odd number of pairs of lines, so that the trays start in different sets of the cache.
	const pair = 128
	size := (len(memory)/len(t.members)/pair - 1 | 1) * pair
	if member != t.self {
		t.trays[1][member] = memory[t.self*size:][:size:size]
		return
	}
	for other := range t.members {
		t.trays[0][other] = memory[other*size:][:size:size]
	}
}

func (t *Team) sit(member, index int) error {
	notes, scratch, err := t.hall.board.Seat(t.context.Group().World(t.members[member]), index)
	if err != nil {
		return err
	}
	half := len(scratch) / 3 // the rest is for the trays
	if t.seats[member] = index; len(t.members) <= TrayMembers {
		t.lay(member, scratch[2*half:])
	}
	for parity := range t.sides {
		s, note := &t.sides[parity], notes[parity*contract.NoteSize:][:contract.NoteSize]
		line := (*Line)(unsafe.Pointer(&note[0]))
		s.notes[member], s.scratch[member] = note[flagSize:], scratch[parity*half:][:half:half]
		switch s.flags[member] = &line.flag; {
		case member == t.self:
			s.flags[member], t.lines[parity].own = &t.copy, line
		case member < t.self:
			t.lines[parity].others[member].line = line
		default:
			t.lines[parity].others[member-1].line = line
		}
	}
	t.unseen--
	return nil
}

// seek looks for the seats of the members that have not been seen yet.
func (t *Team) seek() {
	for member := range t.seats {
		if t.seats[member] >= 0 || t.err != nil {
			continue
		}
		index := t.hall.find(t.context.Group().World(t.members[member]), t.id, t.seats[t.self])
		if index >= 0 {
			t.err = t.sit(member, index)
		}
	}
}

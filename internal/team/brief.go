package team

import (
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
)

// A meeting whose notes fit on their flags' cache lines takes one crossing, and the code around it
// as long again once a computation has pushed that out of the caches. So the functions here are
// small enough to be inlined, and read few lines. In this order they stand for Show and Glance.

// Line is the start of a note in shared memory, and its flag.
type Line struct {
	flag  atomic.Uint64
	Words [3]uint64
}

// lines is what serves every second such meeting.
type lines struct {
	own    *Line
	others []other
}

type other struct {
	line  *Line
	level *atomic.Uint32
}

// Line returns this member's for the next meeting.
func (t *Team) Line() *Line { return t.lines[t.Half()].own }

// Gathered follows Show, and reports whether all have been seen present within a few looks.
// If not, Glance must follow.
func (t *Team) Gathered() bool {
	others := t.lines[t.step&1].others
	for range t.looks {
		var absent uint64
		for _, o := range others {
			absent |= o.line.flag.Load() ^ t.want
		}
		if absent == 0 {
			return true
		}
	}
	return false
}

// Agreed follows Gathered, and reports whether the meeting has passed with these words in every
// note, and nobody to wake. If not, Glance must follow.
func (t *Team) Agreed(a, b, c uint64) bool {
	for _, o := range t.lines[t.step&1].others {
		if l := o.line; l.flag.Load() != t.want || l.Words != [3]uint64{a, b, c} || o.level.Load() == uint32(contract.Quiet) {
			return false
		}
	}
	return true
}

package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/team"
	"github.com/gorun/gorun/internal/vec"
)

// A note is the terms, then a body. A ReduceScatter's body starts with a part.

// way says what the body of a note holds.
type way uint8

const (
	wayData   way = iota // the data, or else its first piece is in scratch memory
	wayHost              // keys of host memory
	wayDevice            // keys of device memory
	wayNone              // nothing: the rank wanted to offer keys, and has none
	wayPieces            // nothing: the rank offers to stage device memory piece by piece
)

// The places in a note where its second and third cache lines start. A flag precedes it.
const (
	secondLine = 64 - (contract.NoteSize - team.NoteSize)
	thirdLine  = secondLine + 64
)

// noteRoom is the most data that a note holds.
const noteRoom = team.NoteSize - thirdLine

// bodyStart is where the body of a call's note starts. In shared memory, see also dataStart.
func (c *Call) bodyStart() int {
	if c.Shape == collective.ReduceScatter {
		return termsSize + partSize
	}
	return termsSize
}

// dataStart returns where n bytes of data start in a note in shared memory, whose first bytes
// are taken. Unless they fit beside the flag, they keep clear of its line, which pollers take
// away between two writes, and of the next, which is fetched with it. Shares then fall on whole lines.
func dataStart(taken, n int) int {
	switch {
	case taken+n <= secondLine:
		return taken
	case n <= thirdLine-secondLine:
		return secondLine
	}
	return thirdLine
}

// note returns this rank's note for the next meeting of its host.
func (g *Group) note() []byte {
	if g.team != nil {
		return g.team.Note()
	}
	return g.notes.own(len(g.local.ranks))
}

// lastNotes returns the notes of this host's ranks at their last meeting.
func (g *Group) lastNotes() [][]byte {
	if g.team != nil {
		return g.team.Notes()
	}
	return g.notes.of
}

// noteOf returns one of those, by its rank's place on the host.
func (g *Group) noteOf(member int) []byte { return g.lastNotes()[member] }

// fetchOthers starts to fetch n bytes from at on of what each other rank of the host has shown, if
// they are few. Each rank starts with another.
func (g *Group) fetchOthers(shown [][]byte, at, n int) {
	for i := 1; i < len(shown) && n > 0 && n <= fetchedWhole; i++ {
		vec.Fetch(shown[g.local.after(i)][at:][:n])
	}
}

// meet swaps the first n bytes of the notes of this host's ranks.
func (g *Group) meet(ctx context.Context, n int) error {
	if g.team != nil {
		return g.team.Meet(ctx, g.seq.Load())
	}
	return g.notes.swap(ctx, g.local, n)
}

// announce signs this rank's note, whose body has n bytes, and meets.
func (g *Group) announce(ctx context.Context, call *Call, w way, n int) error {
	call.sign(g.note(), w)
	return g.meet(ctx, call.bodyStart()+n)
}

func (c *Call) sign(note []byte, w way) {
	if c.Shape == collective.ReduceScatter {
		*partOf(note) = c.part()
	}
	own := termsOf(note).words()
	own[0], own[1], own[2] = c.words(w)
}

// open is the opening exchange of one host. It reports whether all ranks have taken
// the same way.
func (g *Group) open(ctx context.Context, call *Call, w way, n int) (bool, error) {
	if err := g.announce(ctx, call, w, n); err != nil {
		return false, err
	}
	return g.check(call, w)
}

// check is the rest of open, after its meeting.
func (g *Group) check(call *Call, w way) (bool, error) {
	first, unit, typ := call.words(w)
	alike := allHave(g.lastNotes(), g.local.self, first, unit, typ)
	if !alike || call.Invalid != nil {
		v := g.judge()
		if err := v.err(call); err != nil {
			return false, err
		}
	}
	if call.Shape == collective.ReduceScatter {
		if err := g.measureParts(call, g.local.ranks, func(member int) part {
			if member == g.local.self {
				return call.part()
			}
			return *partOf(g.noteOf(member))
		}); err != nil {
			return false, err
		}
	}
	return alike, nil
}

// openData opens with data, again and again until no rank offers another way.
func (g *Group) openData(ctx context.Context, call *Call) error {
	for {
		if alike, err := g.open(ctx, call, wayData, 0); alike || err != nil {
			return err
		}
	}
}

// judge returns the verdict on this host's notes.
func (g *Group) judge() verdict {
	var v verdict
	for member, rank := range g.local.ranks {
		t := *termsOf(g.noteOf(member))
		v.ways |= 1 << t.way
		t.way = wayData
		v.add(claim{t, int32(rank), true})
	}
	return v
}

// part is what a rank says of its share of a ReduceScatter.
type part struct{ length, inside int64 }

const partSize = 16

func partOf(note []byte) *part { return &elem.FromBytes[part](note[termsSize:][:partSize])[0] }

func (c *Call) part() part { return part{int64(c.Dst.Len), int64(c.Inside)} }

// measureParts sets scratch.offsets to where the part of each of these ranks starts,
// and the last one ends.
func (g *Group) measureParts(call *Call, ranks []int, of func(member int) part) error {
	offsets, misplaced := append(g.scratch.offsets[:0], 0), -1
	for member, rank := range ranks {
		p := of(member)
		if p.inside != 0 && int(p.inside-1) != offsets[member] && (misplaced < 0 || rank == g.everyone.self) {
			misplaced = rank
		}
		offsets = append(offsets, offsets[member]+int(p.length))
	}
	g.scratch.offsets = offsets
	switch total := offsets[len(ranks)]; {
	case total != call.Unit:
		return disagreement{fault.New(fault.ErrMismatch, "src has %s, and the dst of all ranks add up to %s",
			engine.Amount(call.Unit, call.Type), engine.Amount(total, call.Type))}
	case misplaced == g.everyone.self:
		return disagreement{fault.Invalid("dst lies in src, but is not this rank's own part of it")}
	case misplaced >= 0:
		return disagreement{fault.Blame(misplaced, fault.ErrMismatch, "rank %d passed an invalid argument to %v", misplaced, call.Verb)}
	}
	return nil
}

// result returns the bounds of a rank's result within the inputs of a reduction.
func (g *Group) result(call *Call, member int) (lo, hi int) {
	if call.Shape == collective.ReduceScatter {
		return g.scratch.offsets[member], g.scratch.offsets[member+1]
	}
	return 0, call.Unit
}

package coll

import (
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// A brief call is a plain one whose input fits on the cache line of its flag. After a pause much of
// its time is the fetching of code and state, so each kind is one function with its arguments in
// registers. The other ranks cannot tell it from a quick call.
//
// Each function follows TryBegin, and reports whether it has made the call and ended it. If not,
// the quick call of that kind must follow, and finishes whatever has been begun.

// briefRoom is the longest input.
const briefRoom = secondLine - termsSize

// briefBarrierRanks is the most for which a brief Barrier gains. On 8 cores it loses a tenth.
const briefBarrierRanks = 4

// BriefBarrier goes with Barrier.
func (g *Group) BriefBarrier() bool {
	if g.briefBelow == 0 || len(g.team.Notes()) > briefBarrierRanks {
		return false
	}
	t, first := g.team, firstWord(collective.Barrier, 0, 0)
	t.Line().Words = [3]uint64{first, 0, 0}
	if t.Show(); !t.Gathered() || !t.Agreed(first, 0, 0) {
		g.shown = true
		return false
	}
	vec.Own(g.nextNote(termsSize))
	g.context.Leave()
	return true
}

// BriefBcast goes with Spread.
func (g *Group) BriefBcast(buf []byte, typ elem.Type, root int) bool {
	if len(buf) >= g.briefBelow {
		return false
	}
	t, first := g.team, firstWord(collective.Bcast, 0, root)
	if root == g.rank {
		copy(t.Note()[termsSize:], buf)
	}
	t.Line().Words = [3]uint64{first, uint64(len(buf)), uint64(typ)}
	if t.Show(); !t.Gathered() || !t.Agreed(first, uint64(len(buf)), uint64(typ)) {
		g.shown = true
		return false
	}
	if root != g.rank {
		copy(buf, t.Notes()[root][termsSize:])
	}
	vec.Own(g.nextNote(termsSize))
	g.context.Leave()
	return true
}

// BriefJoin goes with Join, for an Allgather or an Alltoall.
func (g *Group) BriefJoin(verb collective.Verb, dst, src []byte, typ elem.Type, unit int) bool {
	if len(src) >= g.briefBelow {
		return false
	}
	t, first := g.team, firstWord(verb, 0, 0)
	copy(t.Note()[termsSize:], src)
	t.Line().Words = [3]uint64{first, uint64(unit), uint64(typ)}
	if t.Show(); !t.Gathered() || !t.Agreed(first, uint64(unit), uint64(typ)) {
		g.shown = true
		return false
	}
	at, early := 0, ownsEarly(len(t.Notes()), termsSize)
	if early {
		vec.Own(g.nextNote(termsSize))
	}
	if verb == collective.Alltoall {
		at = g.rank * unit
	}
	for member, from := range t.Notes() {
		if from = from[termsSize:]; member == g.rank {
			from = src
		}
		copy(dst[member*unit:], from[at:at+unit])
	}
	if !early {
		vec.Own(g.nextNote(termsSize))
	}
	g.context.Leave()
	return true
}

// BriefFold goes with Fold. dst is nil where there is no result.
func (g *Group) BriefFold(verb collective.Verb, dst, src []byte, typ elem.Type, op elem.Op, root int) bool {
	if len(src) >= g.briefBelow {
		return false
	}
	t, first := g.team, firstWord(verb, op, root)
	copy(t.Note()[termsSize:], src)
	t.Line().Words = [3]uint64{first, uint64(len(src)), uint64(typ)}
	if t.Show(); !t.Gathered() || !t.Agreed(first, uint64(len(src)), uint64(typ)) {
		g.shown = true
		return false
	}
	early := ownsEarly(len(t.Notes()), termsSize)
	if early {
		vec.Own(g.nextNote(termsSize))
	}
	if dst != nil && (op != elem.Sum || !vec.SumWord(typ.Kind(), dst, t.Notes(), termsSize, g.rank, src)) {
		g.foldShown(typ.Kind(), op, dst, t.Notes(), termsSize, src)
	}
	if !early {
		vec.Own(g.nextNote(termsSize))
	}
	g.context.Leave()
	return true
}

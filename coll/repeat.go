package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
)

// A program tends to make one call on the same buffers again and again. A rank that sees this by
// their addresses opens with a note that it has kept. The others cannot tell that from direct's.

// repeats is holds for a call that needs no new keys.
func (g *Group) repeats(call *Call) bool {
	h := &g.held
	return h.era != 0 && h.is(call) && h.src == call.Src.Address() && h.dst == call.Dst.Address() && h.era == g.Host.Era()
}

// repeat is direct for such a call.
func (g *Group) repeat(ctx context.Context, call *Call, moves bool) (outcome, error) {
	t := g.team
	if len(g.held.opening) == 0 {
		g.rehearse(call)
	}
	copy(t.Note(), g.held.opening)
	if t.Show(); !t.Glance() {
		if err := t.Stay(ctx, g.seq.Load()); err != nil {
			return undone, err
		}
	}
	if call.Shape == collective.ReduceScatter || !g.allRepeat(call) { // other calls may have measured other parts since
		if alike, err := g.check(call, wayHost); err != nil || !alike {
			return undone, err
		}
		if !g.allAgain(call) {
			o, own := g.heldOffer()
			g.hold(call, g.Host, o, own)
		}
	} else if moves && g.held.planned {
		return byMoves.when(g.move(call)) // as work would, with a return less to mispredict
	}
	return g.work(ctx, call, moves)
}

// heldOffer returns what this rank offers for the call that it holds.
func (g *Group) heldOffer() (offer, [2][]byte) {
	k := &g.scratch.keys[g.local.self]
	return offer{inPlace: k.inPlace, again: true}, [2][]byte{k.src, k.dst}
}

// rehearse sets held.opening.
func (g *Group) rehearse(call *Call) {
	note := g.team.Note()
	o, own := g.heldOffer()
	call.sign(note, wayHost)
	g.scratch.opening = append(g.scratch.opening[:0], note[:o.write(note, call, &own)]...)
	g.held.opening = g.scratch.opening
}

// allRepeat is check and allAgain in one pass, and says only whether all is as it was.
func (g *Group) allRepeat(call *Call) bool {
	own := termsOf(g.held.opening).words()
	for member, note := range g.team.Notes() {
		if member != g.local.self && (*termsOf(note).words() != *own || !offerOf(note, call).again) {
			return false
		}
	}
	return true
}

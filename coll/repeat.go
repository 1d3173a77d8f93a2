package coll

import (
	"context"

	"github.com/gorun/gorun/internal/vec"
)

// A program tends to make one call on the same buffers again and again. A rank that sees this by
// their addresses opens with a note that it has kept. The others cannot tell that from direct's.

// repeats is holds for a call that needs no new keys.
func (g *Group) repeats(call *Call) bool {
	h := &g.held
	return h.era != 0 && h.is(call) && h.src == call.Src.Address() && h.dst == call.Dst.Address() && h.era == g.era()
}

// repeat is direct for such a call.
func (g *Group) repeat(ctx context.Context, call *Call, moves bool) (outcome, error) {
	if !g.held.rehearsed {
		g.rehearse(call)
	}
	copy(g.team.Note(), g.scratch.opening)
	if err := g.team.Meet(ctx, g.seq.Load()); err != nil {
		return undone, err
	}
	if alike, err := g.check(call, call.directWay()); err != nil || !alike {
		return undone, err
	}
	if !g.allAgain(call) {
		if ready, err := g.holdAnew(call, g.held.mapper, g.heldKeys(), false); !ready {
			return undone, err
		}
	} else if len(g.scratch.fold.srcs) > 0 {
		return g.refold(call)
	}
	return g.work(ctx, call, moves)
}

// lastFold is this rank's whole work in an Allreduce or a Reduce on mapped host memory.
// It is empty unless it is of the call that is held.
type lastFold struct {
	dsts, srcs [][]byte
	access     vec.Access
}

// keepFold notes the collected destinations and sources as that of the call that is held.
func (g *Group) keepFold(access vec.Access) {
	s := &g.scratch
	s.fold = lastFold{append(s.fold.dsts[:0], s.dsts...), append(s.fold.srcs[:0], s.srcs...), access}
}

// refold is work for a call whose fold has been kept.
func (g *Group) refold(call *Call) (outcome, error) {
	f := &g.scratch.fold
	vec.ReduceWith(f.access, call.Type.Kind(), call.Op, f.dsts, f.srcs)
	done, err := g.settle(nil)
	if !done {
		g.letGo()
	}
	return byMapping.when(done, err)
}

// heldKeys returns this rank's own for the call that it holds.
func (g *Group) heldKeys() [2][]byte {
	k := &g.scratch.keys[g.local.self]
	return [2][]byte{k.src, k.dst}
}

// rehearse sets scratch.opening.
func (g *Group) rehearse(call *Call) {
	note := g.team.Note()
	o, own := offer{inPlace: call.inPlace(), again: true}, g.heldKeys()
	call.sign(note, call.directWay())
	g.scratch.opening = append(g.scratch.opening[:0], note[:o.write(note, call, &own)]...)
	g.held.rehearsed = true
}

package coll

import (
	"context"
	"time"

	"github.com/gorun/gorun/internal/contest"
	"github.com/gorun/gorun/internal/elem"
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

	// Fetching ahead gains where the program reads its results, and loses where their lines stay with
	// this rank. So the rank holds a contest of its own, whose bypass is to fetch nothing.
	fetching contest.Contest
}

func (f *lastFold) run(kind elem.Kind, op elem.Op) {
	access, c := f.access, &f.fetching
	if access != vec.Ahead {
		vec.ReduceWith(access, kind, op, f.dsts, f.srcs)
		return
	}
	if c.Bypass {
		access = vec.Cached
	}
	if !c.Timed() {
		vec.ReduceWith(access, kind, op, f.dsts, f.srcs)
		c.Pass()
		return
	}
	began := time.Now()
	vec.ReduceWith(access, kind, op, f.dsts, f.srcs)
	c.Note(time.Since(began), len(f.srcs[0]))
}

// keepFold notes the collected destinations and sources as that of the call that is held.
func (g *Group) keepFold(access vec.Access) {
	s := &g.scratch
	s.fold = lastFold{append(s.fold.dsts[:0], s.dsts...), append(s.fold.srcs[:0], s.srcs...), access, *contest.New(false, 1, 1)}
}

// refold is work for a call whose fold has been kept.
func (g *Group) refold(call *Call) (outcome, error) {
	g.scratch.fold.run(call.Type.Kind(), call.Op)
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

package coll

import (
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// Staging makes each cache line cross between cores twice, to be written and to be read, and
// the kernel's copy once. So the kernel's pays sooner where the cores are far apart. A host's
// ranks measure that together, and all hold the same verdict.

// kernelCopy returns the lengths for these ranks' distance.
func (g *Group) kernelCopy() *kernelCopy {
	if g.distance.Far {
		return &g.Table.far
	}
	return &g.Table.near
}

// movesIn reports whether the kernel copies a call in ordinary memory, under these lengths.
func (g *Group) movesIn(k *kernelCopy, call *Call) bool {
	return g.copiesOnce(k, call) || g.reducesByMoves(k, call)
}

// gauge follows a call that has succeeded. After some of those whose method depends on the
// distance, each rank times its own from the opposite one, and half of them decide.
func (g *Group) gauge(call *Call) error {
	if !g.movesIn(&g.Table.far, call) || g.movesIn(&g.Table.near, call) || !g.distance.Due() {
		return nil
	}
	trail := func(scratch []byte) *vec.Trail { return &elem.FromBytes[vec.Trail](scratch)[0] }
	trail(g.team.Scratch()).Lay(g.seq.Load())
	if err := g.team.Rejoin(); err != nil {
		return err
	}
	n := len(g.local.ranks)
	each, _ := trail(g.team.ScratchOf(g.local.at(n / 2))).Follow()
	if g.team.Note()[0] = 0; each >= g.Table.farLine {
		g.team.Note()[0] = 1
	}
	if err := g.team.Rejoin(); err != nil {
		return err
	}
	far := 0
	for _, note := range g.team.Notes() {
		far += int(note[0])
	}
	g.distance.Note(2*far >= n)
	return nil
}

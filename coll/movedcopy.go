package coll

import (
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
)

// A long copying call in ordinary memory can do without shared memory: the kernel copies each
// part straight from one process to another.

// hop is one such copy.
type hop struct {
	member, rank int // the other side, on this host and in the world
	key          []byte
	push         bool
	src, dst, n  int // where it starts in the two buffers, and its length
}

// planHops sets scratch.hops. The root of a gather would have all the work, so there the senders
// do it. A long broadcast between two ranks is shared by both.
func (g *Group) planHops(call *Call) {
	self, n, hops := g.local.self, len(g.local.ranks), g.scratch.hops[:0]
	pulled := call.Unit
	if call.Shape == collective.Gather {
		pulled = 0
	} else if call.Shape == collective.Bcast && n == 2 && call.Unit >= g.Table.firstPiece {
		_, pulled = share(call.Unit, 2, 0)
	}
	for i := 1; i < n; i++ {
		other := g.local.after(i)
		k, rank := &g.scratch.keys[other], g.worldRank(other)
		if pulled > 0 && call.sends(other) && call.receives(self) {
			src, dst := call.offsets(other, self)
			hops = append(hops, hop{other, rank, k.src, false, src, dst, pulled})
		}
		if pulled < call.Unit && call.sends(self) && call.receives(other) {
			src, dst := call.offsets(self, other)
			hops = append(hops, hop{other, rank, k.dst, true, src + pulled, dst + pulled, call.Unit - pulled})
		}
	}
	g.scratch.hops, g.held.planned = hops, true
	g.held.keeps = call.sends(self) && call.receives(self) && !call.inPlace()
}

// move runs the call that is held, and reports whether all ranks have done their part.
func (g *Group) move(call *Call) (bool, error) {
	h := &g.held
	if !h.planned {
		g.planHops(call)
	}
	// A rank's own part of an Alltoall or Scatter is no other's business, so it fills the wait for
	// the meeting, unless it would have left the cache by then. That of an Allgather comes first,
	// before its readers take it out of the cache.
	first := !call.split() || call.Unit >= g.Table.ownFirst
	if h.keeps && first {
		g.keepOwn(call)
	}
	var err error
	for i := range g.scratch.hops {
		o := &g.scratch.hops[i]
		if o.push {
			err = g.Host.Push(o.rank, o.key, o.dst, contract.Host(call.Src.Bytes()[o.src:][:o.n]))
		} else {
			err = g.Host.Pull(o.rank, o.key, o.src, contract.Host(call.Dst.Bytes()[o.dst:][:o.n]))
		}
		if err != nil {
			err = g.reaching(o.member, err)
			break
		}
	}
	own, err := g.report(err)
	if h.keeps && !first {
		g.keepOwn(call)
	}
	return g.hear(own, err)
}

// keepOwn copies the part that this rank has for itself.
func (g *Group) keepOwn(call *Call) {
	src, dst := call.offsets(g.local.self, g.local.self)
	g.deliver(call, call.Dst.Bytes()[dst:], call.Src.Bytes()[src:src+call.Unit])
}

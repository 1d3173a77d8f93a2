package coll

import (
	"math"
	"testing"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contest"
)

func TestTheKernelSwapsFirstWhatTheLastCacheHolds(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		shape                collective.Verb
		ranks, result, cache int
		want                 bool
	}{
		{collective.Alltoall, 2, 2 * mib, 0, true},
		{collective.Alltoall, 2, 4 * mib, 0, false},
		{collective.Alltoall, 2, 8 * mib, 105 * mib, true},
		{collective.Alltoall, 2, 16 * mib, 105 * mib, false},
		{collective.Allgather, 2, 16 * mib, 105 * mib, false},
		{collective.Allgather, 2, 16 * mib, 260 * mib, true},
		{collective.Alltoall, 4, 16 * mib, 260 * mib, true},
		{collective.Alltoall, 8, 16 * mib, 260 * mib, false},
		{collective.Alltoall, 2, 64 * mib, 260 * mib, false},
	} {
		var g Group
		g.Resources = &Resources{Table: &Table{
			trayRanks: 16, movedPart: 16 << 10, longestPart: math.MaxInt, longestSwap: mib, streaming: 32 * mib, lastCache: c.cache,
		}}
		g.local.ranks = make([]int, c.ranks)
		each := c.result / c.ranks
		if moves, tried := g.kernelFor(class{c.shape, uint8(contest.Class(each))}, each); moves != c.want || !tried {
			t.Errorf("%+v: the kernel comes first %v, and is tried %v", c, moves, tried)
		}
	}
}

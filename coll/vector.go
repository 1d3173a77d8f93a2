package coll

import (
	"context"
	"slices"

	"github.com/gorun/gorun/coll/internal/node"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
)

// In a call with a Vector, the ranks compare n² lengths in one word, the balance. A sender adds a hash
// of each block's length, and its receiver takes it away. So a single wrong one always shows, and several
// cancel with a chance of 2⁻⁶⁴.

// measure sets the tally of a, and the facts that depend on the blocks.
func (s *scope) measure(call *collective.Call, a *attempt, f *facts) {
	var balance uint64
	longest, blocks := int(a.longest), 0
	for rank := range s.Ranks {
		if n := call.Vector.Src[rank].Len; n > 0 {
			balance += hashLength(s.Self, rank, n)
			longest = max(longest, n)
			blocks++
		}
		if n := call.Vector.Dst[rank].Len; n > 0 {
			balance -= hashLength(rank, s.Self, n)
			longest = max(longest, n)
		}
	}
	if call.Vector.Make != nil {
		balance = 0
	}
	if blocks > s.placement.direct(s.group.Table) {
		f.traits |= dense
	}
	a.tally = tally{balance, int64(longest)}
	f.longest, f.size = longest, node.SmallSize(call, s.Self)
}

func hashLength(from, to, length int) uint64 {
	return engine.SplitMix(engine.SplitMix(uint64(from)<<32|uint64(to), 0)+uint64(length), 0)
}

// deliverSmallBlocks takes the blocks that have come with the opening out of the call, and this
// rank's own if it has posted them. Any other algorithm then moves the rest.
func (s *scope) deliverSmallBlocks(call *collective.Call, posted bool) {
	s.group.ran |= 1 << Small
	if !posted {
		s.posts[s.Self] = nil
	}
	node.CopySmallVector(call, s.posts, s.Self)
	if posted {
		clear(call.Vector.Src)
	}
}

// emptyVector returns one for a step that s runs on behalf of another. The caller clears it afterwards.
func (s *scope) emptyVector() *collective.Vector {
	if s.vector.Dst == nil {
		s.vector.Dst, s.vector.Src = make([]contract.Buffer, len(s.Ranks)), make([]contract.Buffer, len(s.Ranks))
	}
	return &s.vector
}

// forgetVector lets go of the memory that the scope's Vector points to.
func (s *scope) forgetVector() {
	clear(s.vector.Dst)
	clear(s.vector.Src)
}

// explain finds out, with all ranks, why the balance is not 0.
func (s *scope) explain(ctx context.Context, call *collective.Call) error {
	n, self := len(s.Ranks), s.Self
	lengths := make([]int64, n)
	for rank := range n {
		lengths[rank] = int64(call.Vector.Src[rank].Len)
	}
	if err := s.run(ctx, ownStep(call.Name, collective.Alltoall, lengths, lengths, 1)); err != nil {
		return err
	}
	type finding struct{ from, to, sent, room int64 }
	findings := make([]finding, n)
	for rank, sent := range lengths {
		if room := int64(call.Vector.Dst[rank].Len); room != sent {
			findings[self] = finding{int64(rank), int64(self), sent, room}
			break
		}
	}
	if err := s.run(ctx, ownStep(call.Name, collective.Allgather, findings, findings[self:][:1], 1)); err != nil {
		return err
	}
	f := findings[self]
	if first := slices.IndexFunc(findings, func(f finding) bool { return f.sent != f.room }); f.sent == f.room {
		f = findings[first]
	}
	blamed := f.from
	if blamed == int64(self) {
		blamed = f.to
	}
	return disagreement{fault.Blame(int(blamed), fault.ErrMismatch, "rank %d has %s for rank %d, which expects %s",
		f.from, engine.Amount(int(f.sent), call.Type), f.to, engine.Amount(int(f.room), call.Type))}
}

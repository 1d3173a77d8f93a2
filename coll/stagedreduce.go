package coll

import (
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/spare"
	"github.com/gorun/gorun/internal/vec"
)

// foldWhole folds a piece of every input that this rank's result needs.
func (s *stage) foldWhole(call *Call, step int) {
	self := s.local.self
	if !s.receives {
		return
	}
	start, end := s.bounds(step, call.Unit)
	first, last := s.result(call, self)
	lo, hi := max(start, first), min(end, last)
	if lo >= hi {
		return
	}
	s.local.collect(call.Dst.Bytes()[lo-first:hi-first], call.inputs(self, len(s.local.ranks)), call.Src.Bytes()[lo:hi],
		func(member int) []byte { return s.of(member)[lo-start : hi-start] })
	s.foldResults(call, call.Dst.Len, 1)
}

// With shares, scratch memory has a slot for each rank. A rank puts each other rank's
// share of its input in that rank's slot, and in its own slot the result of its share
// of the piece before.

// sharing is how one piece is shared out.
type sharing struct{ start, end, each, stride int }

func (s *stage) sharing(step int) sharing {
	start, end := s.bounds(step, s.unit)
	if end == s.unit {
		return sharing{start, end, s.shares[1], s.shares[0]}
	}
	return sharing{start, end, s.shares[0], s.shares[0]}
}

// slot returns a member's slot in memory, and the bounds of its share.
func (p *sharing) slot(memory []byte, member int) (slot []byte, lo, hi int) {
	if lo = p.start + member*p.each; lo >= p.end {
		return nil, 0, 0
	}
	hi = min(lo+p.each, p.end)
	return memory[member*p.stride:][:hi-lo], lo, hi
}

func (s *stage) putShares(call *Call, step int) {
	piece, own, src := s.sharing(step), s.own, call.Src.Bytes()
	if piece.start == piece.end {
		return
	}
	if piece.each == piece.stride { // the slots lie as the shares do, so two copies fill them
		lo := min(piece.start+s.local.self*piece.each, piece.end)
		hi := min(lo+piece.each, piece.end)
		vec.Copy(own, src[piece.start:lo])
		vec.Copy(own[hi-piece.start:], src[hi:piece.end])
		return
	}
	for member := range s.local.ranks {
		if member != s.local.self {
			slot, lo, hi := piece.slot(own, member)
			vec.Copy(slot, src[lo:hi])
		}
	}
}

func (s *stage) foldShare(call *Call, step int) {
	self, n, piece := s.local.self, len(s.local.ranks), s.sharing(step)
	if slot, lo, hi := piece.slot(s.own, self); lo < hi {
		// The others have read the slot's lines. Unless the fold fetches them ahead, a copy
		// takes them back sooner than its stores would.
		shown, result := call.Shape == collective.Allreduce || self != call.Root, slot
		ahead := len(slot) >= s.Table.ahead
		switch {
		case s.receives:
			if result = call.Dst.Bytes()[lo:hi]; shown && ahead {
				s.into(slot)
			}
		case !ahead:
			room := spare.Borrow(hi - lo)
			defer spare.Return(room)
			result = *room
		}
		s.local.foldInputs(call, result, n, call.Src.Bytes()[lo:hi], func(member int) []byte {
			input, _, _ := piece.slot(s.of(member), self)
			return input
		})
		if shown && !ahead {
			vec.Copy(slot, result)
		}
	}
	if step == 0 || !s.receives {
		return
	}
	piece = s.sharing(step - 1)
	for i := 1; i < n; i++ {
		member := s.local.after(i)
		slot, lo, hi := piece.slot(s.of(member), member)
		s.deliver(call, call.Dst.Bytes()[lo:hi], slot)
	}
}

// The parts of a ReduceScatter are known only from its opening. Slot i holds a piece of rank
// i's part. A rank whose own part says that they may all be equal puts the first pieces as if
// they were, which saves a step if they are.

// recut follows the opening. If the parts differ, their pieces start with the next step.
func (s *stage) recut(call *Call) {
	n, longest := len(s.local.ranks), 0
	for member := range n {
		longest = max(longest, s.scratch.offsets[member+1]-s.scratch.offsets[member])
	}
	if longest*n != call.Unit {
		s.cut(longest, max(s.longestShare(), 16))
		s.late, s.steps, s.unit = 1, s.steps+1, -1 // the next call's parts may be others
		s.plan(call)
		s.begin()
	}
}

func (s *stage) putParts(call *Call, step int) {
	n := len(s.local.ranks)
	if step == 0 && call.Dst.Len*n != call.Unit {
		return
	}
	for member := range n {
		first, last := member*call.Dst.Len, (member+1)*call.Dst.Len
		if step > 0 {
			first, last = s.result(call, member)
		}
		if lo, hi := s.bounds(step-s.late, last-first); member != s.local.self {
			vec.Copy(s.own[member*s.piece:], call.Src.Bytes()[first+lo:first+hi])
		}
	}
}

func (s *stage) foldPart(call *Call, step int) {
	if step < s.late {
		return
	}
	self := s.local.self
	first, last := s.result(call, self)
	lo, hi := s.bounds(step-s.late, last-first)
	s.local.collect(call.Dst.Bytes()[lo:hi], len(s.local.ranks), call.Src.Bytes()[first+lo:first+hi],
		func(member int) []byte { return s.of(member)[self*s.piece:][:hi-lo] })
	s.foldResults(call, call.Dst.Len, len(s.local.ranks))
}

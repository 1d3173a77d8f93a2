package coll

import (
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/vec"
)

// copyPiece returns how much of each part of a call passes in one step, if it is not
// shared out.
func (g *Group) copyPiece(call *Call, room int) int {
	if call.split() {
		return max(room/len(g.local.ranks), 16)
	}
	if call.Shape == collective.Bcast || call.toRoot() {
		return min(max(call.Unit/8, g.Table.firstPiece), room/2)
	}
	return room
}

// copying is where a rank finds the parts that it copies, and where it puts them.
type copying struct {
	first, count int // the ranks that have one for it
	srcAt        int // where its own lies in its Src
	stride       int // between two ranks' parts in Dst
}

func (s *stage) castCopies(call *Call) {
	self := s.local.self
	s.first, s.count = self, len(s.local.ranks) // each starts elsewhere, and with what is in its own cache
	if call.fromRoot() {
		s.first, s.count = call.Root, 1
	}
	s.srcAt, s.stride = call.offsets(1, self)
}

func (s *stage) putCopies(call *Call, step int) {
	if !s.shows {
		return
	}
	lo, hi := s.bounds(step, s.unit)
	switch src := call.Src.Bytes(); {
	case !call.split():
		vec.Copy(s.forAll(), src[lo:hi])
	case s.start >= 0:
		vec.Copy(s.own, src)
	default:
		for to := range s.local.ranks {
			if to != s.local.self {
				vec.Copy(s.to(to, step), src[to*s.unit+lo:to*s.unit+hi])
			}
		}
	}
}

func (s *stage) takeCopies(call *Call, step int) {
	if !s.receives {
		return
	}
	lo, hi := s.bounds(step, s.unit)
	dst := call.Dst.Bytes()
	for from, count := s.first, s.count; count > 0; count-- {
		to := dst[from*s.stride+lo : from*s.stride+hi]
		if from != s.local.self {
			s.fetch(call, to, s.handed(from, step), s.trays)
		} else if src := call.Src.Bytes()[s.srcAt+lo : s.srcAt+hi]; &src[0] != &to[0] {
			s.deliver(call, to, src)
		}
		if from++; from == len(s.others) {
			from = 0
		}
	}
}

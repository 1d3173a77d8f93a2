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

func (s *stage) putCopies(call *Call, step int) {
	self := s.local.self
	if call.Unit == 0 || !call.sends(self) || call.Shape == collective.Gather && self == call.Root {
		return
	}
	lo, hi := s.bounds(step, call.Unit)
	own, src := s.own(), call.Src.Bytes()
	switch {
	case !call.split():
		vec.Copy(own, src[lo:hi])
	case s.start >= 0:
		vec.Copy(own, src)
	default:
		for to := range s.local.ranks {
			if to != self {
				vec.Copy(own[to*s.piece:], src[to*call.Unit:][lo:hi])
			}
		}
	}
}

func (s *stage) takeCopies(call *Call, step int) {
	self, n := s.local.self, len(s.local.ranks)
	if call.Unit == 0 || !call.receives(self) {
		return
	}
	lo, hi := s.bounds(step, call.Unit)
	dst, at := call.Dst.Bytes(), 0
	if call.split() {
		at = self * s.piece
	}
	first, count := self, n // each starts elsewhere, and with what is in its own cache
	if call.fromRoot() {
		first, count = call.Root, 1
	}
	for from := first; count > 0; count-- {
		srcAt, dstAt := call.offsets(from, self)
		if from == self {
			place(dst[dstAt+lo:], call.Src.Bytes()[srcAt:][lo:hi])
		} else {
			s.deliver(call, dst[dstAt+lo:dstAt+hi], s.of(from)[at:at+hi-lo])
		}
		if from++; from == n {
			from = 0
		}
	}
}

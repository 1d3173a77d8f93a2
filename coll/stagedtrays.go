package coll

import (
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/vec"
)

// Where every rank has something for every other, and nothing has two readers, the pieces go
// in the team's trays. A line then crosses between two cores once for each piece. In scratch
// memory its writer would have to fetch it back as well.

// traffic is what a call puts in trays.
type traffic struct {
	trays   bool // its inputs
	returns bool // and the results of its shares, each over the input that it came from
	oddAt   int  // with returns, where in a tray the odd pieces lie
}

// chooseTrays follows choose.
func (s *stage) chooseTrays(call *Call) {
	n := len(s.local.ranks)
	s.traffic = traffic{}
	if s.start >= 0 || n > s.Table.trayRanks {
		return
	}
	room, each := s.team.TraySize(), s.piece
	switch s.method {
	case copies:
		s.trays = s.swapsCopies(call.Shape)
	case wholeInputs:
		s.trays = call.Shape == collective.Allreduce && n == 2
	case parts:
		s.trays = true
	case shares:
		s.trays, each = true, s.shares[0]
		if s.returns = s.mayReturn(call) && 2*each <= room; s.returns {
			s.oddAt = each
		}
	}
	s.trays = s.trays && each <= room
}

func (s *stage) mayReturn(call *Call) bool {
	return call.Shape == collective.Allreduce && len(s.local.ranks) <= s.Table.returnRanks
}

// cutOddly follows cut, and makes the number of pieces odd. The next call's first two then go
// where this rank has read the last two results, and not where its peer has.
func (s *stage) cutOddly(length int) {
	if s.steps%2 == 0 {
		s.cut(length, min((length/(s.steps+1)+64)&^63, s.piece))
	}
}

// swapsCopies reports whether a shape that only copies has trays.
func (g *Group) swapsCopies(shape collective.Verb) bool {
	n := len(g.local.ranks)
	return n <= g.Table.trayRanks && (shape == collective.Alltoall || shape == collective.Allgather && n == 2)
}

// to returns where this rank puts what a piece has for one member, and handed where it finds what
// a member had for it.
func (s *stage) to(member, step int) []byte {
	if s.trays {
		return s.team.Trays()[member][step&1*s.oddAt:]
	}
	return s.own[member*s.slot:]
}

func (s *stage) handed(member, step int) []byte {
	if s.trays {
		return s.team.Trays()[member][step&1*s.oddAt:]
	}
	return s.others[member][s.at+s.local.self*s.slot:]
}

// forAll is to, for a piece that all the others read.
func (s *stage) forAll() []byte {
	if s.trays {
		return s.team.Trays()[1-s.local.self]
	}
	return s.own
}

// fetch copies a part that has come in a tray or in scratch memory into a call's result.
func (s *stage) fetch(call *Call, dst, src []byte, inTray bool) {
	switch {
	case s.streams(call.Dst.Len, len(s.local.ranks)):
		vec.Stream(dst, src[:len(dst)])
	case inTray && s.Table.taking:
		vec.Take(dst, src[:len(dst)])
	default:
		vec.Copy(dst, src[:len(dst)])
	}
}

// foldPieces folds what has been collected from the members' pieces. If the call does not read the
// result again, ranks is as for resultsAccess, and otherwise 0.
func (s *stage) foldPieces(call *Call, ranks int) {
	switch {
	case ranks > 0 && s.streams(call.Dst.Len, ranks):
		s.foldWith(s.resultsAccess(call, call.Dst.Len, ranks), call.Type.Kind(), call.Op)
	case s.trays && s.Table.taking:
		s.foldWith(vec.Taking, call.Type.Kind(), call.Op)
	default:
		if srcs := s.scratch.srcs; len(srcs) == len(s.local.ranks) {
			s.fetchOthers(srcs, 0, len(srcs[0]))
		}
		s.fold(call)
	}
}

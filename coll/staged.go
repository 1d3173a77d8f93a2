package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/vec"
)

// Ordinary memory is private to its process, so a host's ranks show each other their
// data in their notes or, a piece at a time, in their scratch memory. The first piece
// goes with the opening. While the others read one piece, its owner writes the next.

// stage is the shared memory that one call's pieces pass through.
type stage struct {
	*Group
	start int // of the data in a note, or -1 if it is in scratch memory
	steps int
	piece int // the length of each but the last
	late  int // 1 if the opening has carried no piece
	round
}

func (s *stage) own() []byte {
	if s.start >= 0 {
		return s.note()[s.start:]
	}
	return s.team.Scratch()[s.next:]
}

func (s *stage) of(member int) []byte {
	if s.start >= 0 {
		return s.noteOf(member)[s.start:]
	}
	return s.team.Scratches()[member][s.last:]
}

// bounds returns those of piece number step of length bytes.
func (s *stage) bounds(step, length int) (lo, hi int) {
	return min(step*s.piece, length), min((step+1)*s.piece, length)
}

// cut divides length bytes into equal pieces of at most limit.
func (s *stage) cut(length, limit int) {
	if s.steps, s.piece = 1, length; length > limit {
		limit = max(limit&^15, 16)
		s.steps = (length + limit - 1) / limit
		s.piece = min(((length+s.steps-1)/s.steps+63)&^63, limit)
	}
}

// fitsNote reports whether a rank's whole input does.
func fitsNote(call *Call, ranks int) bool { return srcLength(call.Shape, call.Unit, ranks) <= noteRoom }

// staged runs a call through shared memory. If some ranks have offered another way,
// all open again.
func (g *Group) staged(ctx context.Context, call *Call) error {
	s, n := stage{Group: g, start: -1}, len(g.local.ranks)
	room := min(g.Table.piece, len(g.team.Scratch()))
	shared := min(max(room, n*g.Table.leastShare), len(g.team.Scratch()))
	method, inNote := wholeInputs, dataStart(call.bodyStart(), srcLength(call.Shape, call.Unit, n))
	switch {
	case !call.reduces():
		method = copies
		if s.cut(call.Unit, g.copyPiece(call, room)); s.steps == 1 && fitsNote(call, n) {
			s.start = inNote
		}
	case fitsNote(call, n) && call.Unit <= room && (call.Shape == collective.Allreduce || call.Shape == collective.ReduceScatter):
		s.start = inNote
		s.cut(call.Unit, call.Unit)
	case call.Shape == collective.ReduceScatter:
		method = parts
		s.cut(call.Unit/n, max(shared/n&^63, 16))
	case call.Unit*(n-1) <= g.Table.whole && call.Unit <= room || call.Unit <= alwaysWhole:
		if s.cut(call.Unit, call.Unit); fitsNote(call, n) {
			s.start = inNote
		}
	case call.Shape == collective.Reduce && n == 2: // the root folds one piece while the other writes the next
		s.cut(call.Unit, g.copyPiece(call, room))
	case call.Shape == collective.Scan || call.Shape == collective.Exscan:
		s.cut(call.Unit, room)
	default:
		method = shares
		s.cut(call.Unit, max(shared/n&^63, 64)*n)
	}

	s.plan(method, call)
	s.put(method, call, 0)
	alike, err := g.open(ctx, call, wayData, 0)
	if err != nil {
		return err
	}
	if !alike {
		return g.staged(ctx, call)
	}
	if s.start >= 0 && call.Shape == collective.Allreduce && g.sharesNotes(call.Unit) {
		return g.foldNotes(call.Type.Kind(), call.Op, call.Dst.Bytes(), call.Src.Bytes(), s.start)
	}
	s.advance()
	switch method {
	case shares:
		s.steps++ // each step hands on the results of the one before
	case parts:
		s.recut(call, max(shared/n&^63, 16))
	}
	for step := 0; ; {
		s.take(method, call, step)
		if step++; step >= s.steps {
			s.prepare(call)
			return nil
		}
		s.put(method, call, step)
		if err := g.team.Rejoin(); err != nil {
			return err
		}
		s.advance()
	}
}

// method is how the pieces of a call are laid out and used.
type method uint8

const (
	copies      method = iota // each rank copies what is meant for it
	wholeInputs               // each rank folds all the inputs that it needs
	shares                    // each rank folds a share of each piece, for all
	parts                     // each rank folds its own part of a ReduceScatter
)

func (s *stage) put(m method, call *Call, step int) {
	switch m {
	case copies:
		s.putCopies(call, step)
	case wholeInputs:
		if lo, hi := s.bounds(step, call.Unit); !call.toRoot() || s.local.self != call.Root {
			vec.Copy(s.own(), call.Src.Bytes()[lo:hi])
		}
	case shares:
		s.putShares(call, step)
	case parts:
		s.putParts(call, step)
	}
}

func (s *stage) take(m method, call *Call, step int) {
	switch m {
	case copies:
		s.takeCopies(call, step)
	case wholeInputs:
		s.foldWhole(call, step)
	case shares:
		s.foldShare(call, step)
	case parts:
		s.foldPart(call, step)
	}
}

// streams reports whether some ranks' results of this length are too much to cache.
func (g *Group) streams(length, ranks int) bool { return length*max(ranks, 4) >= g.Table.streaming }

// deliver copies into a call's result.
func (g *Group) deliver(call *Call, dst, src []byte) {
	if g.streams(call.Dst.Len, len(g.local.ranks)) {
		vec.Stream(dst, src)
	} else {
		vec.Copy(dst, src)
	}
}

package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/vec"
)

// A plain Bcast or Reduce that passes through scratch memory in one piece lasts a microsecond
// or two, and the general path adds a tenth to that. One that is like the last takes a short cut
// here, to the same effect.

// inOnePiece follows plan.
func (s *stage) inOnePiece(call *Call) bool {
	return (call.Shape == collective.Bcast || call.Shape == collective.Reduce) && s.method != shares &&
		s.steps == 1 && s.start < 0 && len(s.layout.hosts) == 1
}

// suits reports whether s, which may be nil, is the one-piece stage of a call.
func (s *stage) suits(p *Plain) bool {
	return s != nil && s.onePiece && s.unit == p.Unit && s.root == p.Root
}

// passPiece is longer for a call that s suits.
func (s *stage) passPiece(ctx context.Context, p *Plain) error {
	buf, e := p.Src, s.entrant(p.Verb, p.Unit)
	if len(buf) == 0 {
		buf = p.Dst
	}
	if e.moves() || s.Host.Mappable(buf) {
		return s.longer(ctx, p)
	}
	began, t := e.begin(), s.team
	if s.begin(); s.shows {
		vec.Copy(s.own, p.Src)
	}
	first := p.sign(t.Note())
	if t.Show(); !t.Glance() {
		if err := t.Stay(ctx, s.seq.Load()); err != nil {
			return err
		}
	}
	if !allHave(t.Notes(), s.local.self, first, uint64(p.Unit), uint64(p.Type)) {
		if err := s.openAgain(ctx, p); err != nil {
			return err
		}
		return s.score(e, began, p.Unit)
	}
	switch s.advance(0); {
	case !s.receives:
		s.prepare()
	case p.Verb == collective.Bcast:
		vec.Copy(p.Dst, s.of(p.Root)[:p.Unit])
	default:
		s.fetchOthers(s.others, s.at, min(p.Unit, fetchedWhole))
		s.foldShown(p.Type.Kind(), p.Op, p.Dst, s.others, s.at, p.Src)
	}
	return s.score(e, began, p.Unit)
}

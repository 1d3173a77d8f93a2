package coll

import "github.com/gorun/gorun/internal/vec"

// round moves the steps through scratch memory, from one call to the next as well. A line is
// written sooner if its last reader has had time to forget it. All ranks move alike, since
// only a meeting at which they agreed moves them.
type round struct {
	span, lap  int // the memory that a step takes, and that all take in turn
	last, next int // where the pieces lie, of the last meeting and of the next
}

// plan follows cut.
func (s *stage) plan(m method, call *Call) {
	if s.start >= 0 {
		return
	}
	n := len(s.local.ranks)
	switch s.span = s.piece; {
	case m == shares:
		_, stride := share(s.piece, n, 0)
		s.span = stride * n
	case m == parts || call.split():
		s.span *= n
	}
	const page = 4096 // no processor fetches ahead into the next
	s.span = (s.span + page - 1) &^ (page - 1)
	if s.lap = min(s.Table.places*s.span, len(s.team.Scratch())); s.steps > 1 || n > fewRanks {
		s.lap = min(s.lap, s.Table.lap/n)
	}
	s.next = s.placeIn(s.team.Half())
}

func (s *stage) placeIn(half int) int {
	if at := s.cursors[half]; at+s.span <= s.lap {
		return at
	}
	return 0
}

// advance follows a meeting.
func (s *stage) advance() {
	if s.start < 0 {
		half := s.team.Half()
		s.cursors[1-half] = s.next + s.span
		s.last, s.next = s.next, s.placeIn(half)
	}
}

// prepare has a rank that is done while the others still read get ready for a like call.
// The meetings in between decide which half that will use.
func (s *stage) prepare(call *Call) {
	if s.start >= 0 || call.receives(s.local.self) {
		return
	}
	n := min(s.span, s.Table.owned)
	vec.Own(s.team.Scratch()[s.next:][:n])
	if at := s.placeIn(1 - s.team.Half()); at != s.last {
		vec.Own(s.team.Scratches()[s.local.self][at:][:n])
	}
}

package coll

import "testing"

func TestAnOddCutCoversTheInputInPiecesThatFit(t *testing.T) {
	const limit = 256 << 10
	for length := 4; length < 64<<20; length += length/16&^3 + 4 {
		var s stage
		s.cut(length, limit)
		s.cutOddly(length)
		if s.steps%2 == 0 || s.piece > limit || s.steps*s.piece < length || (s.steps-1)*s.piece >= length || s.steps > 1 && s.piece%64 != 0 {
			t.Errorf("%d bytes are cut into %d pieces of %d", length, s.steps, s.piece)
		}
	}
}

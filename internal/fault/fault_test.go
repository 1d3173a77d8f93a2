package fault

import (
	"errors"
	"fmt"
	"testing"
)

func TestErrorsKeepTheirKindAndWords(t *testing.T) {
	const nobody = -1
	for _, c := range []struct {
		err, kind error
		text      string
		rank      int
	}{
		{New(ErrTruncated, "%d of %d fit", 3, 5), ErrTruncated, "3 of 5 fit", nobody},
		{Invalid("tag is %d", -7), ErrInvalid, "invalid argument: tag is -7", nobody},
		{Blame(2, ErrRankGone, "rank %d exited", 2), ErrRankGone, "rank 2 exited", 2},
		{Blame(0, ErrMismatch, "%s", "100% other"), ErrMismatch, "100% other", 0},
	} {
		if c.err.Error() != c.text {
			t.Errorf("got %q, want %q", c.err, c.text)
		}
		wrapped := fmt.Errorf("Recv: %w", c.err)
		for _, kind := range []error{ErrInvalid, ErrTruncated, ErrMismatch, ErrRankGone} {
			if got := errors.Is(wrapped, kind); got != errors.Is(c.kind, kind) {
				t.Errorf("errors.Is(%q, %q) = %v", wrapped, kind, got)
			}
		}
		rank := nobody
		if blamed, ok := errors.AsType[*RankError](wrapped); ok {
			rank = blamed.Rank
		}
		if rank != c.rank {
			t.Errorf("%q blames rank %d, want %d", c.err, rank, c.rank)
		}
	}
}

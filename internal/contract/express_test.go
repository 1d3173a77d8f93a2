package contract

import (
	"math"
	"testing"
)

func TestALabelIsTheStartOfItsHeader(t *testing.T) {
	for _, tag := range []int32{0, 1, math.MaxInt32, -1} {
		want := Header{Kind: 3, Flags: Reducing | 2, Urgency: Transfer, Tag: tag, Context: 1<<63 + 5, Type: 1<<40 + 7, ID: 11, Len: 13}
		got := Header{Flags: 1, Urgency: Urgent, ID: want.ID, Len: want.Len}
		if *got.Label() = NewLabel(want.Kind, want.Flags, want.Urgency, tag, want.Context, want.Type); got != want ||
			got.Label().Urgency() != want.Urgency {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

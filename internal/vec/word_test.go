package vec

import (
	"slices"
	"testing"

	"github.com/gorun/gorun/internal/elem"
)

func TestSumWordMatchesReference(t *testing.T) {
	r, summed := newRand(t), 0
	for kind := elem.Int8; kind <= elem.Complex128; kind++ {
		for trial := range 60 {
			n, sources, at := 1+trial%3, 1+r.IntN(16), r.IntN(9)
			inputs, shown, self := make([][]byte, sources), make([][]byte, sources), r.IntN(sources)
			for i := range inputs {
				if inputs[i] = randomData(r, kind, n, sources); i != self {
					shown[i] = append(make([]byte, at), inputs[i]...)
				}
			}
			want, own := reference(kind, elem.Sum, inputs), slices.Clone(inputs[self])
			dst := fence(r.IntN(lineBytes), own)
			if r.IntN(2) == 0 {
				own = dst.data
			}
			if SumWord(kind, dst.data, shown, at, self, own) {
				summed++
			} else {
				want = inputs[self]
			}
			if firstDifference(kind, dst.data, want) >= 0 || !dst.intact() {
				t.Fatalf("%d of %v from %d sources: %x, want %x", n, kind, sources, dst.data, want)
			}
		}
	}
	if anyAlignment && summed != 7*20 {
		t.Errorf("%d sums were taken for words", summed)
	}
}

package vec

import (
	"unsafe"

	"github.com/gorun/gorun/internal/elem"
)

// SumWord does the commonest sums of one machine word or less, which take less time than the
// way into a kernel. It reports whether this was one of them. It is Reduce of len(dst) bytes from at
// on of each of shown, but of own in place of shown[self].
func SumWord(kind elem.Kind, dst []byte, shown [][]byte, at, self int, own []byte) bool {
	in := addends{shown, at, self, unsafe.Pointer(&own[:len(dst)][0])}
	switch n := len(dst); {
	case !anyAlignment:
		return false
	case kind == elem.Float32 && n == 8:
		sumFloat32Pair(dst, &in)
	case kind == elem.Float32 && n == 4:
		sumOne[float32](dst, &in)
	case kind == elem.Float64 && n == 8:
		sumOne[float64](dst, &in)
	case (kind == elem.Int64 || kind == elem.Uint64) && n == 8:
		sumOne[uint64](dst, &in)
	case (kind == elem.Int32 || kind == elem.Uint32) && n == 4:
		sumOne[uint32](dst, &in)
	default:
		return false
	}
	return true
}

type addends struct {
	shown    [][]byte
	at, self int
	own      unsafe.Pointer
}

// of returns the address of n bytes of addend i.
func (a *addends) of(i, n int) unsafe.Pointer {
	if i == a.self {
		return a.own
	}
	return unsafe.Pointer(&a.shown[i][a.at : a.at+n][0])
}

func sumOne[T integer | float](dst []byte, in *addends) {
	acc := *(*T)(in.of(0, len(dst)))
	for i := 1; i < len(in.shown); i++ {
		acc += *(*T)(in.of(i, len(dst)))
	}
	*(*T)(unsafe.Pointer(&dst[0])) = acc
}

func sumFloat32Pair(dst []byte, in *addends) {
	type pair struct{ a, b float32 }
	acc := *(*pair)(in.of(0, 8))
	for i := 1; i < len(in.shown); i++ {
		next := (*pair)(in.of(i, 8))
		acc = pair{acc.a + next.a, acc.b + next.b}
	}
	*(*pair)(unsafe.Pointer(&dst[0])) = acc
}

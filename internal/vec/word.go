package vec

import (
	"unsafe"

	"github.com/gorun/gorun/internal/elem"
)

const differentLengths = "vec: Reduce was given slices of different lengths"

// sumWord does the commonest sums of one machine word or less, which take less
// time than the way into a kernel. It reports whether this was one of them.
func sumWord(kind elem.Kind, dsts, srcs [][]byte) bool {
	switch n := len(srcs[0]); {
	case kind == elem.Float32 && n == 4:
		sumOne[float32](dsts, srcs)
	case kind == elem.Float32 && n == 8:
		sumFloat32Pair(dsts, srcs)
	case kind == elem.Float64 && n == 8:
		sumOne[float64](dsts, srcs)
	case (kind == elem.Int64 || kind == elem.Uint64) && n == 8:
		sumOne[uint64](dsts, srcs)
	case (kind == elem.Int32 || kind == elem.Uint32) && n == 4:
		sumOne[uint32](dsts, srcs)
	default:
		return false
	}
	return true
}

// whole returns b as one T. It needs anyAlignment.
func whole[T any](b []byte) *T {
	var zero T
	if len(b) != int(unsafe.Sizeof(zero)) {
		panic(differentLengths)
	}
	return (*T)(unsafe.Pointer(unsafe.SliceData(b)))
}

func sumOne[T integer | float](dsts, srcs [][]byte) {
	acc := *whole[T](srcs[0])
	for i := 1; i < len(srcs); i++ {
		acc += *whole[T](srcs[i])
	}
	for _, dst := range dsts {
		*whole[T](dst) = acc
	}
}

func sumFloat32Pair(dsts, srcs [][]byte) {
	type pair struct{ a, b float32 }
	acc := *whole[pair](srcs[0])
	for i := 1; i < len(srcs); i++ {
		next := whole[pair](srcs[i])
		acc = pair{acc.a + next.a, acc.b + next.b}
	}
	for _, dst := range dsts {
		*whole[pair](dst) = acc
	}
}

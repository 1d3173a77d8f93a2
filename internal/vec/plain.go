package vec

import (
	"runtime"
	"unsafe"

	"github.com/gorun/gorun/internal/elem"
)

// reducePlain is Reduce in Go. It finishes one element before it starts
// the next, which is what lets a destination be any source.
func reducePlain(kind elem.Kind, op elem.Op, dsts, srcs [][]byte) {
	switch kind {
	case elem.Int8:
		foldIntegers[int8](op, dsts, srcs)
	case elem.Int16:
		foldIntegers[int16](op, dsts, srcs)
	case elem.Int32:
		foldIntegers[int32](op, dsts, srcs)
	case elem.Int64:
		foldIntegers[int64](op, dsts, srcs)
	case elem.Uint8:
		foldIntegers[uint8](op, dsts, srcs)
	case elem.Uint16:
		foldIntegers[uint16](op, dsts, srcs)
	case elem.Uint32:
		foldIntegers[uint32](op, dsts, srcs)
	case elem.Uint64:
		foldIntegers[uint64](op, dsts, srcs)
	case elem.Half, elem.Brain:
		foldHalves(kind, op, dsts, srcs)
	case elem.Float32:
		foldFloats[float32](op, dsts, srcs)
	case elem.Float64:
		foldFloats[float64](op, dsts, srcs)
	case elem.Complex64:
		foldComplexes[float32](op, dsts, srcs)
	case elem.Complex128:
		foldComplexes[float64](op, dsts, srcs)
	default:
		panic("vec: " + kind.String() + " is not a number")
	}
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

type float interface{ float32 | float64 }

// anyAlignment says that the processor loads and stores at any address.
const anyAlignment = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

func load[T integer | float](b []byte, at int) (v T) {
	size := int(unsafe.Sizeof(v))
	if anyAlignment {
		_ = b[at+size-1]
		return *(*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), at))
	}
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&v)), size), b[at:at+size])
	return v
}

func store[T integer | float](dsts [][]byte, at int, v T) {
	size := int(unsafe.Sizeof(v))
	for _, b := range dsts {
		if anyAlignment {
			_ = b[at+size-1]
			*(*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), at)) = v
		} else {
			copy(b[at:at+size], unsafe.Slice((*byte)(unsafe.Pointer(&v)), size))
		}
	}
}

func foldIntegers[T integer](op elem.Op, dsts, srcs [][]byte) {
	first, rest := srcs[0], srcs[1:]
	for at := 0; at < len(first); at += int(unsafe.Sizeof(T(0))) {
		acc := load[T](first, at)
		for _, src := range rest {
			switch x := load[T](src, at); op {
			case elem.Sum:
				acc += x
			case elem.Max:
				acc = max(acc, x)
			case elem.Min:
				acc = min(acc, x)
			case elem.Prod:
				acc *= x
			case elem.And:
				acc &= x
			case elem.Or:
				acc |= x
			default:
				acc ^= x
			}
		}
		store(dsts, at, acc)
	}
}

func combine[T float](op elem.Op, a, b T) T {
	switch op {
	case elem.Sum:
		return a + b
	case elem.Max:
		return max(a, b)
	case elem.Min:
		return min(a, b)
	default:
		return a * b
	}
}

func foldFloats[T float](op elem.Op, dsts, srcs [][]byte) {
	first, rest := srcs[0], srcs[1:]
	for at := 0; at < len(first); at += int(unsafe.Sizeof(T(0))) {
		acc := load[T](first, at)
		for _, src := range rest {
			acc = combine(op, acc, load[T](src, at))
		}
		store(dsts, at, acc)
	}
}

func foldHalves(kind elem.Kind, op elem.Op, dsts, srcs [][]byte) {
	first, rest := srcs[0], srcs[1:]
	for at := 0; at < len(first); at += 2 {
		acc := widen(kind, load[uint16](first, at))
		for _, src := range rest {
			acc = combine(op, acc, widen(kind, load[uint16](src, at)))
		}
		if kind == elem.Half {
			store(dsts, at, elem.ToFloat16(acc).Bits())
		} else {
			store(dsts, at, elem.ToBFloat16(acc).Bits())
		}
	}
}

func widen(kind elem.Kind, bits uint16) float32 {
	if kind == elem.Half {
		return elem.Float16FromBits(bits).Float32()
	}
	return elem.BFloat16FromBits(bits).Float32()
}

// foldComplexes multiplies in float64, as Go does. The conversions of the four
// terms forbid fusing.
func foldComplexes[T float](op elem.Op, dsts, srcs [][]byte) {
	if op == elem.Sum {
		foldFloats[T](op, dsts, srcs)
		return
	}
	first, rest, size := srcs[0], srcs[1:], int(unsafe.Sizeof(T(0)))
	for at := 0; at < len(first); at += 2 * size {
		re, im := load[T](first, at), load[T](first, at+size)
		for _, src := range rest {
			a, b := float64(re), float64(im)
			x, y := float64(load[T](src, at)), float64(load[T](src, at+size))
			re, im = T(float64(a*x)-float64(b*y)), T(float64(a*y)+float64(b*x))
		}
		store(dsts, at, re)
		store(dsts, at+size, im)
	}
}

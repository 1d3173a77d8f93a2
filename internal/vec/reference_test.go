package vec

import (
	"bytes"
	"math"

	"github.com/gorun/gorun/internal/elem"
)

// reference is Reduce at its most obvious. It shares no code with the kernels
// or with their twin in plain Go.
func reference(kind elem.Kind, op elem.Op, srcs [][]byte) []byte {
	out, size, part := bytes.Clone(srcs[0]), kind.Size(), scalarOf(kind)
	for at := 0; at < len(out); at += size {
		acc := out[at : at+size]
		switch {
		case kind <= elem.Uint64:
			for _, src := range srcs[1:] {
				putBits(acc, applyInteger(kind, op, getBits(acc), getBits(src[at:at+size])))
			}
		case kind == part:
			x := getFloat(kind, acc)
			for _, src := range srcs[1:] {
				x = applyFloat(op, x, getFloat(kind, src[at:at+size]))
				if kind != elem.Float64 {
					// Rounding twice is harmless: 53 bits are over twice 24.
					x = float64(float32(x))
				}
			}
			putFloat(kind, acc, x)
		default:
			half := size / 2
			for _, src := range srcs[1:] {
				a, b := getFloat(part, acc[:half]), getFloat(part, acc[half:])
				c, d := getFloat(part, src[at:at+half]), getFloat(part, src[at+half:at+size])
				re, im := a+c, b+d
				if op == elem.Prod {
					re, im = float64(a*c)-float64(b*d), float64(a*d)+float64(b*c)
				}
				putFloat(part, acc[:half], re)
				putFloat(part, acc[half:], im)
			}
		}
	}
	return out
}

func applyInteger(kind elem.Kind, op elem.Op, a, b uint64) uint64 {
	less := a < b
	if shift := 64 - 8*kind.Size(); kind <= elem.Int64 {
		less = int64(a<<shift) < int64(b<<shift)
	}
	least, most := b, a
	if less {
		least, most = a, b
	}
	return [...]uint64{elem.Sum: a + b, elem.Prod: a * b, elem.Min: least, elem.Max: most, elem.And: a & b, elem.Or: a | b, elem.Xor: a ^ b}[op]
}

func applyFloat(op elem.Op, a, b float64) float64 {
	return [...]float64{elem.Sum: a + b, elem.Prod: float64(a * b), elem.Min: min(a, b), elem.Max: max(a, b)}[op]
}

// scalarOf returns the kind of a complex number's parts, and any other kind itself.
func scalarOf(kind elem.Kind) elem.Kind {
	switch kind {
	case elem.Complex64:
		return elem.Float32
	case elem.Complex128:
		return elem.Float64
	default:
		return kind
	}
}

func getBits(b []byte) (v uint64) {
	for i, c := range b {
		v |= uint64(c) << (8 * i)
	}
	return v
}

func putBits(b []byte, v uint64) {
	for i := range b {
		b[i] = byte(v >> (8 * i))
	}
}

func getFloat(kind elem.Kind, b []byte) float64 {
	switch v := getBits(b); kind {
	case elem.Half:
		return float64(elem.Float16FromBits(uint16(v)).Float32())
	case elem.Brain:
		return float64(elem.BFloat16FromBits(uint16(v)).Float32())
	case elem.Float32:
		return float64(math.Float32frombits(uint32(v)))
	default:
		return math.Float64frombits(v)
	}
}

func putFloat(kind elem.Kind, b []byte, x float64) {
	switch kind {
	case elem.Half:
		putBits(b, uint64(elem.ToFloat16(float32(x)).Bits()))
	case elem.Brain:
		putBits(b, uint64(elem.ToBFloat16(float32(x)).Bits()))
	case elem.Float32:
		putBits(b, uint64(math.Float32bits(float32(x))))
	default:
		putBits(b, math.Float64bits(x))
	}
}

// firstDifference returns the offset of the first scalar that differs, or -1.
// Any NaN equals any other.
func firstDifference(kind elem.Kind, got, want []byte) int {
	part := scalarOf(kind)
	for at, size := 0, part.Size(); at < len(want); at += size {
		a, b := got[at:at+size], want[at:at+size]
		if !bytes.Equal(a, b) && (kind <= elem.Uint64 || !math.IsNaN(getFloat(part, a)) || !math.IsNaN(getFloat(part, b))) {
			return at
		}
	}
	return -1
}

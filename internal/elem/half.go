package elem

import (
	"math"
	"strconv"
)

// Float16 is an IEEE 754 binary16 number. It is a struct so that arithmetic on
// its bits does not compile.
type Float16 struct{ float16 uint16 }

// BFloat16 is a bfloat16 number: the upper half of a float32.
type BFloat16 struct{ bfloat16 uint16 }

// Number is any type that a reduction can combine.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128 |
		~struct{ float16 uint16 } | ~struct{ bfloat16 uint16 }
}

// Float16FromBits returns the number with the given encoding.
func Float16FromBits(bits uint16) Float16 { return Float16{bits} }

// BFloat16FromBits returns the number with the given encoding.
func BFloat16FromBits(bits uint16) BFloat16 { return BFloat16{bits} }

// Bits returns the encoding of h.
func (h Float16) Bits() uint16 { return h.float16 }

// Bits returns the encoding of h.
func (h BFloat16) Bits() uint16 { return h.bfloat16 }

// ToFloat16 rounds f to the nearest Float16, ties to even.
func ToFloat16(f float32) Float16 {
	bits := math.Float32bits(f)
	sign, abs := uint16(bits>>16)&0x8000, bits&0x7fffffff
	switch {
	case abs > 0x7f800000: // NaN
		return Float16{sign | 0x7e00 | uint16(abs>>13)&0x3ff}
	case abs >= 0x477ff000: // 65520 and up round to infinity
		return Float16{sign | 0x7c00}
	case abs < 0x38800000:
		// Below 2⁻¹⁴ the spacing is 2⁻²⁴, as it is for a float32 just above
		// one half, so adding one half does the rounding.
		return Float16{sign | uint16(math.Float32bits(math.Float32frombits(abs)+0.5)-0x3f000000)}
	}
	abs += 0xfff + abs>>13&1
	return Float16{sign | uint16((abs-(127-15)<<23)>>13)}
}

// Float32 returns h exactly.
func (h Float16) Float32() float32 {
	sign, abs := uint32(h.float16&0x8000)<<16, uint32(h.float16&0x7fff)
	switch {
	case abs >= 0x7c00:
		return math.Float32frombits(sign | 0x7f800000 | abs<<13)
	case abs < 0x400:
		return math.Float32frombits(sign | math.Float32bits(float32(abs)*0x1p-24))
	}
	return math.Float32frombits(sign | (abs<<13 + (127-15)<<23))
}

// ToBFloat16 rounds f to the nearest BFloat16, ties to even.
func ToBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if bits&0x7fffffff > 0x7f800000 {
		return BFloat16{uint16(bits>>16) | 0x40}
	}
	return BFloat16{uint16((bits + 0x7fff + bits>>16&1) >> 16)}
}

// Float32 returns h exactly.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h.bfloat16) << 16) }

func (h Float16) String() string  { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }
func (h BFloat16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }

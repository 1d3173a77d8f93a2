package elem

import (
	"math"
	"testing"
)

// format describes a 16-bit floating-point type to the tests.
type format struct {
	name         string
	fractionBits int
	widen        func(uint16) float32
	round        func(float32) uint16
}

var formats = []format{
	{"Float16", 10, func(b uint16) float32 { return Float16FromBits(b).Float32() }, func(f float32) uint16 { return ToFloat16(f).Bits() }},
	{"BFloat16", 7, func(b uint16) float32 { return BFloat16FromBits(b).Float32() }, func(f float32) uint16 { return ToBFloat16(f).Bits() }},
}

func (f format) infinity() uint16 { return 0x8000 - 1<<f.fractionBits }

// value decodes a number without a sign by the definition. Infinity's encoding
// gives the power of two that would follow the largest number.
func (f format) value(b uint16) float64 {
	bias := 1<<(14-f.fractionBits) - 1
	exponent, fraction := int(b>>f.fractionBits), math.Ldexp(float64(b&(1<<f.fractionBits-1)), -f.fractionBits)
	if exponent == 0 {
		return math.Ldexp(fraction, 1-bias)
	}
	return math.Ldexp(1+fraction, exponent-bias)
}

func TestEveryHalfWidensExactly(t *testing.T) {
	for _, f := range formats {
		for b := range uint16(0x8000) {
			want := f.value(b)
			if b == f.infinity() {
				want = math.Inf(1)
			}
			plus, minus := float64(f.widen(b)), float64(f.widen(b|0x8000))
			right := plus == want && minus == -want && !math.Signbit(plus) && math.Signbit(minus)
			if b > f.infinity() {
				right = math.IsNaN(plus) && math.IsNaN(minus)
			}
			if !right {
				t.Fatalf("%s %#04x widens to %g, and with a sign to %g", f.name, b, plus, minus)
			}
		}
	}
}

// Between each two neighbours, this tries both ends, the midpoint, and each of
// those with every single bit of a float32's precision added or taken away.
func TestRoundingBetweenEveryTwoHalves(t *testing.T) {
	for _, f := range formats {
		for b := range f.infinity() {
			lo, hi := f.value(b), f.value(b+1)
			first, middle, last := math.Float32bits(float32(lo)), math.Float32bits(float32((lo+hi)/2)), math.Float32bits(float32(hi))
			try := func(bits uint32) {
				want := b
				if bits > middle || bits == middle && b%2 == 1 {
					want++
				}
				x := math.Float32frombits(bits)
				if plus, minus := f.round(x), f.round(-x); plus != want || minus != want|0x8000 {
					t.Fatalf("%s of ±%x is %#04x and %#04x, want %#04x", f.name, x, plus, minus, want)
				}
			}
			try(first)
			try(middle)
			for bit := uint32(1); bit < last-middle; bit *= 2 {
				try(first + bit)
				try(middle - bit)
				try(middle + bit)
				try(last - bit)
			}
		}
	}
}

func TestRoundingBeyondTheFiniteHalves(t *testing.T) {
	for _, f := range formats {
		for x := f.value(f.infinity()); x < 1e40; x *= 1.1 {
			if plus, minus := f.round(float32(x)), f.round(float32(-x)); plus != f.infinity() || minus != f.infinity()|0x8000 {
				t.Fatalf("%s of ±%g is %#04x and %#04x, want infinities", f.name, x, plus, minus)
			}
		}
		for bit := range 23 {
			for _, nan := range []uint32{0x7f800000 | 1<<bit, 0xff800000 | 1<<bit, 0x7fffffff ^ 1<<bit, 0xffffffff} {
				if got := f.round(math.Float32frombits(nan)); got&0x7fff <= f.infinity() {
					t.Fatalf("%s of the NaN %#08x is %#04x", f.name, nan, got)
				}
			}
		}
	}
}

func TestHalvesPrintAsNumbers(t *testing.T) {
	if a, b := ToFloat16(-1.5).String(), ToBFloat16(0.25).String(); a != "-1.5" || b != "0.25" {
		t.Errorf("printed %s and %s, want -1.5 and 0.25", a, b)
	}
}

// Package exact adds float64s, and products of float64s, without error, and
// rounds the total once. So the result does not depend on the order of the terms
// or on how they were divided among ranks:
//
//	var a exact.Sum // or exact.Dot
//	a.Add(x)
//	w := a.Words()
//	// Replace each of w by its sum over all ranks.
//	total := a.Round()
//
// The total is one long fixed-point number. Long slices reach it by way of bins,
// which gather the significands of terms with like exponents at the cost of one
// integer addition each.
package exact

import (
	"math"
	"math/bits"
)

// The fields of a float64.
const (
	fractionBits = 52
	unit         = 1 << fractionBits // the implicit bit, and 1 in the exponent field
	signBit      = 1 << 63
	infinity     = 0x7ff * unit

	// Every finite float64 is a whole number of 2^-tinyExponent, of floatBits bits at most.
	tinyExponent = 1074
	floatBits    = tinyExponent + 1024
)

const (
	// digitBits leaves room in an int64 for the digits of 2²⁰ ranks, and as much again.
	digitBits = 42
	digitMask = 1<<digitBits - 1

	// carryEvery is how many terms may use that second room between carries.
	carryEvery = 1 << 19

	// countBits lets the total of all ranks have 2⁶⁴ terms.
	countBits = 64

	// Shorter slices skip the bins, which would take longer to clear and empty.
	sumBinsFrom = 256
	dotBinsFrom = 160

	// sumBatch bounds one call of assembly, which the runtime cannot preempt.
	sumBatch = 1 << 15

	// dotBatch is how many products go into the bins between looks at how full
	// they are. Each is under 2¹¹³, so a batch adds under 2¹²⁷ to either lane.
	dotBatch = 1 << 15
)

// The first words of a state are above zero once a term of some kind has been
// added. A NaN counts as both infinities. The digits follow, lowest first.
const (
	sawPlusInf = iota
	sawMinusInf
	sawTerm
	sawNotMinusZero
	flagWords
)

// split returns the significand of a float64's encoding, and its place: the
// number's magnitude is significand × 2^(place−tinyExponent).
func split(b uint64) (significand, place uint64) {
	b &^= signBit
	field := b / unit
	place = field - (field+2047)>>11 // max(field, 1) − 1, with no branch for zeros to upset
	return b - place*unit, place
}

// state is the words of a Sum or a Dot.
type state []int64

// noteNonFinite records a term that is infinite or NaN.
func (s state) noteNonFinite(term float64) {
	if !math.IsInf(term, -1) {
		s[sawPlusInf] = 1
	}
	if !math.IsInf(term, 1) {
		s[sawMinusInf] = 1
	}
}

func nonFinite(x float64) bool { return math.Float64bits(x)&infinity == infinity }

// add adds the 128-bit number hi:lo times 2^place to the digits, or subtracts it
// if negative is 1. It counts in pending the additions since the last carry.
func (s state) add(pending *int, hi, lo, place, negative uint64) {
	at, shift, sign := flagWords+place/digitBits, place%digitBits, 1-2*int64(negative)
	s[at] += sign * int64(lo<<shift&digitMask)
	used := digitBits - shift
	for lo, hi = lo>>used|hi<<(64-used), hi>>used; lo|hi != 0; lo, hi = lo>>digitBits|hi<<(64-digitBits), hi>>digitBits {
		at++
		s[at] += sign * int64(lo&digitMask)
	}
	if *pending++; *pending == carryEvery {
		carry(s[flagWords:])
		*pending = 0
	}
}

// carry brings every digit into [0, 2^digitBits) but the last, which keeps the sign.
func carry(digits []int64) {
	last, c := len(digits)-1, int64(0)
	for i, d := range digits[:last] {
		c += d
		digits[i] = c & digitMask
		c >>= digitBits
	}
	digits[last] += c
}

// settle makes every word small enough to be added to other ranks'.
func (s state) settle() []int64 {
	for i := range flagWords {
		s[i] = min(s[i], 1)
	}
	carry(s[flagWords:])
	return s
}

// round returns the float64 nearest to the total, in which the least float64
// above zero is 2^tiny. It destroys the digits.
func (s state) round(tiny int) float64 {
	switch {
	case s[sawPlusInf] != 0 && s[sawMinusInf] != 0:
		return math.NaN()
	case s[sawPlusInf] != 0:
		return math.Inf(1)
	case s[sawMinusInf] != 0:
		return math.Inf(-1)
	case s[sawTerm] != 0 && s[sawNotMinusZero] == 0:
		return math.Float64frombits(signBit)
	}
	digits, sign := s[flagWords:], uint64(0)
	carry(digits)
	if digits[len(digits)-1] < 0 {
		for i := range digits {
			digits[i] = -digits[i]
		}
		carry(digits)
		sign = signBit
	}
	return math.Float64frombits(sign | nearest(digits, tiny))
}

// nearest returns the encoding of the float64 nearest to carried digits that
// are not negative, ties to even.
func nearest(digits []int64, tiny int) uint64 {
	top := len(digits) - 1
	for top > 0 && digits[top] == 0 {
		top--
	}
	length := top*digitBits + bits.Len64(uint64(digits[top]))
	last := max(length-(fractionBits+1), tiny) // the place of the result's last bit
	if last-tiny >= infinity/unit-1 {
		return infinity
	}
	// kept is the significand and one bit more. dropped is zero if all below is.
	var kept, dropped uint64
	for i, d := range digits[:top+1] {
		if shift := i*digitBits - (last - 1); shift >= 0 {
			kept |= uint64(d) << shift
		} else {
			kept |= uint64(d) >> -shift
			dropped |= uint64(d) & (1<<-shift - 1)
		}
	}
	// The implicit bit, and a carry out of rounding, belong in the exponent.
	encoding := uint64(last-tiny)*unit + kept>>1
	if kept&1 != 0 && (dropped != 0 || kept&2 != 0) {
		encoding++
	}
	return encoding
}

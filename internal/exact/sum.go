package exact

import (
	"math"
	"math/bits"
)

// SumWords is the length of a Sum's Words.
const SumWords = flagWords + (floatBits+countBits)/digitBits + 1

// Sum is the exact sum of some float64s. The zero Sum has no terms.
type Sum struct {
	words   [SumWords]int64
	pending int
}

// Add adds every element of x.
func (a *Sum) Add(x []float64) {
	for i := 0; i < len(x) && a.words[sawNotMinusZero] == 0; i++ {
		a.words[sawTerm] = 1
		if math.Float64bits(x[i]) != signBit {
			a.words[sawNotMinusZero] = 1
		}
	}
	if len(x) < sumBinsFrom {
		a.addEach(x)
	} else {
		a.addBinned(x)
	}
}

// Words returns the state itself. Replacing each word by its sum over the Words
// of up to 2²⁰ Sums makes a the sum of all their terms.
func (a *Sum) Words() []int64 { return state(a.words[:]).settle() }

// Round returns the float64 nearest to the sum, ties to even. As in IEEE 754, it
// is NaN after a NaN or both infinities, and −0 if there are terms and all are −0.
// It overflows only if the whole sum does.
func (a *Sum) Round() float64 {
	words := a.words
	return state(words[:]).round(0)
}

func (a *Sum) addEach(x []float64) {
	s := state(a.words[:])
	for _, term := range x {
		if nonFinite(term) {
			s.noteNonFinite(term)
			continue
		}
		b := math.Float64bits(term)
		significand, place := split(b)
		s.add(&a.pending, 0, significand, place, b>>63)
	}
}

// sumBins has a sum of significands for each sign and exponent field.
type sumBins [1 << 12]uint64

// addBinned is not inlined, so that short slices do not pay for its frame.
//
//go:noinline
func (a *Sum) addBinned(x []float64) {
	var bins sumBins
	finite := true
	spill := func(bin, hi, lo uint64) {
		_, place := split(bin * unit)
		state(a.words[:]).add(&a.pending, hi, lo, place, bin>>11)
		finite = finite && bin*unit&infinity != infinity
	}
	for rest := x; ; {
		at := bins.fill(rest)
		if at == len(rest) {
			break
		}
		spill(math.Float64bits(rest[at])/unit, 1, 0)
		rest = rest[at+1:]
	}
	for group := uint64(0); group < uint64(len(bins)); group += 8 {
		b := (*[8]uint64)(bins[group:])
		if b[0]|b[1]|b[2]|b[3]|b[4]|b[5]|b[6]|b[7] == 0 {
			continue
		}
		for i, sum := range b {
			if sum != 0 {
				spill(group+uint64(i), 0, sum)
			}
		}
	}
	if finite {
		return
	}
	for _, term := range x {
		if nonFinite(term) {
			state(a.words[:]).noteNonFinite(term)
		}
	}
}

// fillPlain adds terms to their bins until one wraps round. It returns the index
// of the term that did that, or else len(x).
func (bins *sumBins) fillPlain(x []float64) int {
	for i, term := range x {
		b := math.Float64bits(term)
		significand := min(b&^signBit, b&(unit-1)|unit)
		sum, wrapped := bits.Add64(bins[b/unit], significand, 0)
		bins[b/unit] = sum
		if wrapped != 0 {
			return i
		}
	}
	return len(x)
}

func (bins *sumBins) fill(x []float64) int { return bins.fillPlain(x) }

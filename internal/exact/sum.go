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

// sumBins has sums of significands for each sign and every fourth place. Terms
// take turns among four lanes, so that like terms do not wait for each other's
// stores. A term's bin is negative<<11 + place&^3 + lane.
type sumBins [1 << 12]uint64

// locate returns the bin, in lane 0, of a float64's encoding, and what to add to it.
func locate(b uint64) (bin, amount uint64) {
	significand, place := split(b)
	return b>>63<<11 | place&^3, significand << (place & 3)
}

// addBinned is not inlined, so that short slices do not pay for its frame.
//
//go:noinline
func (a *Sum) addBinned(x []float64) {
	var bins sumBins
	s, suspect := state(a.words[:]), false
	spill := func(bin, hi, lo uint64) {
		s.add(&a.pending, hi, lo, bin%2048, bin/2048)
		suspect = suspect || bin%2048 == 2044 // where infinities and NaNs land
	}
	for rest := x; len(rest) > 0; {
		batch := rest[:min(len(rest), sumBatch)]
		at := bins.fill(batch)
		if at < len(batch) {
			bin, _ := locate(math.Float64bits(batch[at]))
			spill(bin, 1, 0)
			at++
		}
		rest = rest[at:]
	}
	for bin := uint64(0); bin < uint64(len(bins)); bin += 4 {
		if lanes := (*[4]uint64)(bins[bin:]); lanes[0]|lanes[1]|lanes[2]|lanes[3] != 0 {
			lo, c1 := bits.Add64(lanes[0], lanes[1], 0)
			lo, c2 := bits.Add64(lo, lanes[2], 0)
			lo, c3 := bits.Add64(lo, lanes[3], 0)
			spill(bin, c1+c2+c3, lo)
		}
	}
	if !suspect {
		return
	}
	for _, term := range x {
		if nonFinite(term) {
			s.noteNonFinite(term)
		}
	}
}

// fillPlain adds terms to their bins until one wraps round. It returns the index
// of the term that did that, or else len(x).
func (bins *sumBins) fillPlain(x []float64) int {
	for i, term := range x {
		bin, amount := locate(math.Float64bits(term))
		sum := &bins[(bin|uint64(i)&3)%uint64(len(bins))]
		if *sum += amount; *sum < amount {
			return i
		}
	}
	return len(x)
}

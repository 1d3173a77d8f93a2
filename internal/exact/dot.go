package exact

import (
	"math"
	"math/bits"
)

// DotWords is the length of a Dot's Words.
const DotWords = flagWords + (2*floatBits+countBits)/digitBits + 1

// Dot is the exact sum of some exact products of float64s. It is apart from Sum
// because their range takes twice the words. The zero Dot has no terms.
type Dot struct {
	words   [DotWords]int64
	pending int
}

// AddProducts adds every x[i]×y[i]. The slices must have one length.
func (a *Dot) AddProducts(x, y []float64) {
	if len(x) != len(y) {
		panic("exact: AddProducts was given slices of different lengths")
	}
	for i := 0; i < len(x) && a.words[sawNotMinusZero] == 0; i++ {
		a.words[sawTerm] = 1
		if x[i] != 0 && y[i] != 0 || math.Signbit(x[i]) == math.Signbit(y[i]) {
			a.words[sawNotMinusZero] = 1
		}
	}
	if len(x) < dotBinsFrom {
		a.addEach(x, y)
	} else {
		a.addBinned(x, y)
	}
}

// Words returns the state itself. Replacing each word by its sum over the Words
// of up to 2²⁰ Dots makes a the sum of all their terms.
func (a *Dot) Words() []int64 { return state(a.words[:]).settle() }

// Round is as for a Sum. Infinity times zero is NaN. No product overflows or
// underflows by itself, and a total too small for a float64 keeps its sign.
func (a *Dot) Round() float64 {
	words := a.words
	return state(words[:]).round(tinyExponent)
}

func (a *Dot) addEach(x, y []float64) {
	s := state(a.words[:])
	for i := range x {
		if nonFinite(x[i]) || nonFinite(y[i]) {
			s.noteNonFinite(x[i] * y[i])
			continue
		}
		bx, by := math.Float64bits(x[i]), math.Float64bits(y[i])
		sx, px := split(bx)
		sy, py := split(by)
		hi, lo := bits.Mul64(sx, sy)
		s.add(&a.pending, hi, lo, px+py, (bx^by)>>63)
	}
}

// dotBins has sums of products of significands for every eighth place and each
// sign, at place/8*2 + negative. A bin for every place would not fit in the
// nearest cache. Products take turns between two lanes, as in sumBins.
type dotBins [1 << 10][2]struct{ lo, hi uint64 }

// addBinned is not inlined, so that short slices do not pay for its frame.
//
//go:noinline
func (a *Dot) addBinned(x, y []float64) {
	var bins dotBins
	for len(x) > 0 {
		n := min(len(x), dotBatch)
		if finite := bins.fill(x[:n], y[:n]); !finite {
			// The digits no longer matter, so it does no harm to add terms twice.
			a.addEach(x[:n], y[:n])
		}
		x, y = x[n:], y[n:]
		// Until the last batch, only bins that the next could overflow are emptied.
		loMask, hiMask := uint64(0), uint64(1<<63)
		if len(x) == 0 {
			loMask, hiMask = math.MaxUint64, math.MaxUint64
		}
		for i := range uint64(len(bins)) {
			b := &bins[i]
			if (b[0].lo|b[1].lo)&loMask|(b[0].hi|b[1].hi)&hiMask == 0 {
				continue
			}
			for _, lane := range b {
				state(a.words[:]).add(&a.pending, lane.hi, lane.lo, i/2*8, i%2)
			}
			clear(b[:])
		}
	}
}

// fillPlain adds a batch of products to their bins, and reports whether every
// factor was finite.
func (bins *dotBins) fillPlain(x, y []float64) (finite bool) {
	y = y[:len(x)]
	var overflow uint64
	for i := range x {
		bx, by := math.Float64bits(x[i]), math.Float64bits(y[i])
		sx, px := split(bx)
		sy, py := split(by)
		overflow |= (px + 2) | (py + 2) // 2048 only for an exponent field of all ones
		place := px + py
		hi, lo := bits.Mul64(sx<<(place%8), sy)
		b := &bins[(place/8*2+(bx^by)>>63)%uint64(len(bins))][i&1]
		lo, c := bits.Add64(b.lo, lo, 0)
		hi, _ = bits.Add64(b.hi, hi, c)
		b.lo, b.hi = lo, hi
	}
	return overflow < 2048
}

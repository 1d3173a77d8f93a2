package exact

import (
	"flag"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

var seed = flag.Uint64("seed", 1, "seed of the random tests")

func newRand(t *testing.T) *rand.Rand {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat: go test ./internal/exact -run '^%s$' -seed %d", t.Name(), *seed)
		}
	})
	return rand.New(rand.NewPCG(*seed, 0))
}

const (
	huge = math.MaxFloat64
	tiny = math.SmallestNonzeroFloat64
)

var (
	inf       = math.Inf(1)
	minusZero = math.Copysign(0, -1)
)

// reference returns Σ x[i]×y[i] × times, with enough bits to round only at the end.
func reference(x, y []float64, times float64) float64 {
	if len(x) == 0 {
		return 0
	}
	wide := func(f float64) *big.Float { return big.NewFloat(f).SetPrec(4400) }
	total, special := wide(minusZero), 0.0
	for i := range x {
		if math.IsInf(x[i], 0) || math.IsInf(y[i], 0) || math.IsNaN(x[i]) || math.IsNaN(y[i]) {
			special += x[i] * y[i]
			continue
		}
		term := wide(x[i])
		total.Add(total, term.Mul(term, wide(y[i])))
	}
	if special != 0 {
		return special
	}
	f, _ := total.Mul(total, wide(times)).Float64()
	return f
}

func same(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

func ones(n int) []float64 { return slices.Repeat([]float64{1}, n) }

// accumulator lets one test drive a Sum, which ignores y, and a Dot.
type accumulator interface {
	AddProducts(x, y []float64)
	Words() []int64
	Round() float64
}

type firstFactors struct{ Sum }

func (a *firstFactors) AddProducts(x, _ []float64) { a.Add(x) }

func newSum() accumulator { return new(firstFactors) }
func newDot() accumulator { return new(Dot) }

// check adds the terms all at once, one by one, among many terms of −0 so that
// they go through the bins, and divided among ranks.
func check(t *testing.T, r *rand.Rand, fresh func() accumulator, x, y []float64, want float64) {
	t.Helper()
	ways := map[string]accumulator{"at once": fresh(), "singly": fresh(), "padded": fresh(), "merged": fresh()}
	ways["at once"].AddProducts(x, y)
	for i := range x {
		ways["singly"].AddProducts(x[i:i+1], y[i:i+1])
	}
	if len(x) > 0 {
		pad, cut := slices.Repeat([]float64{minusZero}, 300+r.IntN(70)), r.IntN(300)
		ways["padded"].AddProducts(slices.Concat(pad[cut:], x, pad[:cut]), slices.Concat(ones(len(pad)-cut), y, ones(cut)))
	}
	total := ways["merged"].Words()
	for at := 0; at < len(x); {
		rank, end := fresh(), at+r.IntN(len(x)-at+1)
		rank.AddProducts(x[at:end], y[at:end])
		for i, w := range rank.Words() {
			total[i] += w
		}
		at = end
	}
	for way, a := range ways {
		for range 2 { // rounding must leave the state as it was
			if got := a.Round(); !same(got, want) {
				t.Fatalf("%T, %s: got %x, want %x from %d terms that start %x × %x", a, way, got, want, len(x), x[:min(len(x), 6)], y[:min(len(y), 6)])
			}
		}
	}
}

func TestKnownSums(t *testing.T) {
	r := newRand(t)
	for _, c := range []struct {
		x    []float64
		want float64
	}{
		{nil, 0},
		{[]float64{minusZero, minusZero}, minusZero},
		{[]float64{minusZero, 0}, 0},
		{[]float64{-1, 1}, 0},
		{[]float64{1e100, 1, -1e100}, 1},
		{[]float64{1, 0x1p-53}, 1},
		{[]float64{1, 0x1p-53, tiny}, 1 + 0x1p-52},
		{[]float64{-1, -0x1p-52, -0x1p-53}, -1 - 0x1p-51},
		{[]float64{1, 0x1p-52, 0x1p-53, -tiny}, 1 + 0x1p-52},
		{[]float64{2, -0x1p-53}, 2},
		{[]float64{tiny, tiny, tiny}, 3 * tiny},
		{[]float64{0x1p-1022, -tiny}, 0x1p-1022 - tiny},
		{[]float64{0x1p-1021, tiny}, 0x1p-1021},
		{[]float64{huge, huge, -huge}, huge},
		{[]float64{huge, 0x1p970}, inf},
		{[]float64{huge, 0x1p970, -tiny}, huge},
		{[]float64{-huge, -huge}, -inf},
		{[]float64{huge, huge, -inf}, -inf},
		{[]float64{inf, 1, inf}, inf},
		{[]float64{inf, -inf}, math.NaN()},
		{[]float64{1, math.NaN()}, math.NaN()},
		{slices.Repeat([]float64{inf}, 4096), inf}, // their bin wraps round to zero
	} {
		check(t, r, newSum, c.x, ones(len(c.x)), c.want)
		check(t, r, newDot, c.x, ones(len(c.x)), c.want)
		check(t, r, newDot, ones(len(c.x)), c.x, c.want)
	}
}

func TestKnownProducts(t *testing.T) {
	r := newRand(t)
	for _, c := range []struct {
		x, y []float64
		want float64
	}{
		{[]float64{1 + 0x1p-52, -1}, []float64{1 - 0x1p-52, 1}, -0x1p-104},
		{[]float64{huge, 3, huge}, []float64{huge, 5, -huge}, 15},
		{[]float64{huge}, []float64{-huge}, -inf},
		{[]float64{huge, -inf}, []float64{huge, tiny}, -inf},
		{[]float64{tiny}, []float64{tiny}, 0},
		{[]float64{tiny, 0}, []float64{-tiny, 1}, minusZero},
		{[]float64{tiny, tiny}, []float64{-tiny, tiny}, 0},
		{[]float64{tiny}, []float64{0.5}, 0},
		{[]float64{tiny}, []float64{1.5}, 2 * tiny},
		{[]float64{tiny, tiny}, []float64{0.5, tiny}, tiny},
		{[]float64{0, 2}, []float64{-3, minusZero}, minusZero},
		{[]float64{minusZero}, []float64{minusZero}, 0},
		{[]float64{inf}, []float64{0}, math.NaN()},
		{[]float64{-inf}, []float64{-inf}, inf},
	} {
		check(t, r, newDot, c.x, c.y, c.want)
	}
}

// between draws numbers of either sign whose exponent fields are lo to hi.
func between(lo, hi uint64) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 {
		return math.Float64frombits(r.Uint64()&^infinity | (lo+r.Uint64N(hi-lo+1))*unit)
	}
}

type distribution struct {
	name string
	draw func(*rand.Rand) float64
}

var everyday = []distribution{
	{"constant", func(*rand.Rand) float64 { return 2 - 0x1p-52 }},
	{"uniform", (*rand.Rand).Float64},
	{"normal", (*rand.Rand).NormFloat64},
	{"sparse", func(r *rand.Rand) float64 { return float64(r.IntN(2)) * r.NormFloat64() }},
	{"wide", between(1023-500, 1023+500)},
}

var extreme = []distribution{
	{"any", between(0, 2046)},
	{"subnormal", between(0, 2)},
	{"huge", between(2040, 2046)},
	{"products-underflow", between(1023-545, 1023-510)},
	{"ties", func(r *rand.Rand) float64 { return math.Ldexp(float64(r.IntN(7)-3), -r.IntN(3)*53/2) }},
	{"some-infinite", between(1900, 2047)},
}

func (d distribution) slice(r *rand.Rand, n int) []float64 {
	x := make([]float64, n)
	for i := range x {
		x[i] = d.draw(r)
	}
	return x
}

func TestAgainstBigFloat(t *testing.T) {
	for _, d := range slices.Concat(everyday, extreme) {
		t.Run(d.name, func(t *testing.T) {
			r := newRand(t)
			lengths := []int{dotBinsFrom - 1, dotBinsFrom, sumBinsFrom - 1, sumBinsFrom, 1000 + r.IntN(100), 5000}
			for range 60 {
				lengths = append(lengths, 1+r.IntN(8))
			}
			for _, n := range lengths {
				x, y := d.slice(r, n), d.slice(r, n)
				check(t, r, newSum, x, y, reference(x, ones(n), 1))
				check(t, r, newDot, x, y, reference(x, y, 1))
			}
		})
	}
}

// Rounding hides an error in a small term unless the large ones cancel.
func TestOnlyTheLeastTermSurvives(t *testing.T) {
	r := newRand(t)
	for _, d := range slices.Concat(everyday, extreme[:len(extreme)-1]) {
		const n = 3*dotBatch + 5
		x, y := d.slice(r, n), d.slice(r, n)
		var sum Sum
		var dot Dot
		sum.Add(x)
		dot.AddProducts(x, y)
		for i := range x {
			sum.Add([]float64{-x[i]})
			dot.AddProducts([]float64{-y[i]}, x[i:i+1])
		}
		sum.Add([]float64{tiny})
		dot.AddProducts([]float64{tiny}, []float64{1})
		want := make([]int64, DotWords-flagWords)
		want[tinyExponent/digitBits] = 1 << (tinyExponent % digitBits)
		if sum.Round() != tiny || !slices.Equal(dot.Words()[flagWords:], want) {
			t.Errorf("%s: left with %x and the words %x", d.name, sum.Round(), dot.Words())
		}
	}
}

// The largest significands, at the place that is shifted most, fill a bin soonest.
func TestFullBinsAndDigits(t *testing.T) {
	const n = 5 * carryEvery
	for _, term := range []float64{0x1p10 - 0x1p-43, -0x1p4 + 0x1p-49} {
		x, y := slices.Repeat([]float64{term}, dotBatch*4), slices.Repeat([]float64{4 - 0x1p-51}, dotBatch*4)
		for _, piece := range []int{64, len(x)} {
			var sum Sum
			var dot Dot
			for range n / piece {
				sum.Add(x[:piece])
				dot.AddProducts(x[:piece], y[:piece])
			}
			if got, want := sum.Round(), reference(x[:1], ones(1), n); got != want {
				t.Errorf("sum in pieces of %d: got %x, want %x", piece, got, want)
			}
			if got, want := dot.Round(), reference(x[:1], y[:1], n); got != want {
				t.Errorf("dot in pieces of %d: got %x, want %x", piece, got, want)
			}
		}
	}
}

// On amd64 the plain loops otherwise see only the ends of slices.
func TestAssemblyFillsBinsAsGoDoes(t *testing.T) {
	r := newRand(t)
	for _, d := range slices.Concat(everyday, extreme) {
		x, y := d.slice(r, 4096), d.slice(r, 4096)
		var sums, plainSums sumBins
		if sums.fill(x) != plainSums.fillPlain(x) || sums != plainSums {
			t.Errorf("%s: the bins of a sum differ", d.name)
		}
		var dots, plainDots dotBins
		if dots.fill(x, y) != plainDots.fillPlain(x, y) || dots != plainDots {
			t.Errorf("%s: the bins of a dot product differ", d.name)
		}
	}
}

func TestAMillionRanks(t *testing.T) {
	const ranks = 1 << 20
	for _, x := range [][]float64{{-tiny}, {0x1p1000, -tiny}, {huge}, {-huge}, {minusZero}, {-inf}} {
		for _, a := range []accumulator{newSum(), newDot()} {
			a.AddProducts(x, ones(len(x)))
			for _, times := range []float64{ranks, ranks * ranks} { // a merged state merges again
				words := a.Words()
				for i := range words {
					words[i] *= ranks
				}
				if got, want := a.Round(), reference(x, ones(len(x)), times); !same(got, want) {
					t.Errorf("%T of %x, %g times: got %x, want %x", a, x, times, got, want)
				}
			}
		}
	}
}

func TestProductsRefuseDifferentLengths(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	new(Dot).AddProducts(ones(2), ones(3))
}

func TestNoAllocation(t *testing.T) {
	x := ones(1000)
	allocations := testing.AllocsPerRun(5, func() {
		var sum Sum
		var dot Dot
		sum.Add(x)
		dot.AddProducts(x, x)
		if len(sum.Words()) != SumWords || len(dot.Words()) != DotWords || sum.Round() != 1000 || dot.Round() != 1000 {
			t.Error("wrong result")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations, want none", allocations)
	}
}

var sink float64

//go:noinline
func plainSum(x, _ []float64) (total float64) {
	for _, term := range x {
		total += term
	}
	return total
}

//go:noinline
func plainDot(x, y []float64) (total float64) {
	y = y[:len(x)]
	for i := range x {
		total += x[i] * y[i]
	}
	return total
}

func exactSum(x, _ []float64) float64 {
	var a Sum
	a.Add(x)
	return a.Round()
}

func exactDot(x, y []float64) float64 {
	var a Dot
	a.AddProducts(x, y)
	return a.Round()
}

func benchmark(b *testing.B, plain, exact func(x, y []float64) float64) {
	for _, n := range []int{1 << 10, 1 << 16, 1 << 22} {
		for _, d := range everyday {
			r := rand.New(rand.NewPCG(1, 0))
			x, y := d.slice(r, n), d.slice(r, n)
			for i, add := range []func(x, y []float64) float64{plain, exact} {
				b.Run(fmt.Sprintf("%d/%s/%s", n, d.name, []string{"plain", "exact"}[i]), func(b *testing.B) {
					for b.Loop() {
						sink = add(x, y)
					}
					b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/term")
				})
			}
		}
	}
}

func BenchmarkSum(b *testing.B) { benchmark(b, plainSum, exactSum) }
func BenchmarkDot(b *testing.B) { benchmark(b, plainDot, exactDot) }

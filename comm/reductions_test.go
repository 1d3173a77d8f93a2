package comm_test

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/test/settings"
)

func TestAllreduceFuncIsTheLeftFold(t *testing.T) {
	type triple [3]uint32 // of a size that is no power of two
	foldTriples := func(a, b triple) triple {
		if a[2] != 1 || b[2] != 1 {
			panic("f was given something that is no rank's element")
		}
		return triple{a[0]*a[0] - 3*b[0], a[1]*31 + b[1], 1} // neither commutative nor associative
	}
	onSeveral(t, func(ctx context.Context, c *comm.Comm, scale int) {
		for _, n := range []int{0, 1, 2, 7, 23, 60, scale / 12, scale/8 + 1} {
			checkLeftFold(ctx, c, n, foldTriples, func(rank, i int) triple { return triple{uint32(i*7 + rank), uint32(i ^ rank<<9), 1} })
			checkLeftFold(ctx, c, n, func(a, b int) int { return a*a - 3*b }, func(rank, i int) int { return i*7 + rank })
		}
		none := make([]struct{}, 3)
		ok(comm.AllreduceFunc(ctx, c, none, none, func(a, _ struct{}) struct{} { return a }))
	})
}

func checkLeftFold[T comparable](ctx context.Context, c *comm.Comm, n int, f func(a, b T) T, element func(rank, i int) T) {
	want, dst, src := make([]T, n), make([]T, n), make([]T, n)
	for i := range n {
		want[i], src[i] = element(0, i), element(c.Rank(), i)
		for rank := 1; rank < c.Size(); rank++ {
			want[i] = f(want[i], element(rank, i))
		}
	}
	before := slices.Clone(src)
	ok(comm.AllreduceFunc(ctx, c, dst, src, f))
	same("AllreduceFunc", dst, want)
	same("its src", src, before)
	ok(comm.AllreduceFunc(ctx, c, src, src, f))
	same("AllreduceFunc in place", src, want)
}

func TestAllreduceFuncDisagreement(t *testing.T) {
	add := func(a, b int32) int32 { return a + b }
	settings.Everywhere(t, 3, func(ctx context.Context, c *comm.Comm) error {
		// The ranks would take different algorithms, or the same.
		for _, lengths := range [][]int{{1, 1, 2}, {1, 1, 50_000}, {50_000, 50_001, 50_000}} {
			buf := make([]int32, lengths[c.Rank()])
			fails(comm.AllreduceFunc(ctx, c, buf, buf, add), comm.ErrMismatch, fmt.Sprint(len(buf), " int32 here"))
		}
		buf := make([]int32, 50_000)
		if c.Rank() == 1 {
			fails(comm.AllreduceFunc(ctx, c, buf, buf, nil), comm.ErrInvalid, "f is nil")
			fails(comm.AllreduceFunc(ctx, c, buf[1:], buf, add), comm.ErrInvalid, "dst has 49999")
		} else {
			blames(comm.AllreduceFunc(ctx, c, buf, buf, add), 1)
			blames(comm.AllreduceFunc(ctx, c, buf, buf, add), 1)
		}
		return comm.AllreduceFunc(ctx, c, buf, buf, add)
	})
}

func TestAllreduceFuncThatPanicsFailsOnlyItsCommunicator(t *testing.T) {
	const n = 50_000
	settings.Everywhere(t, 3, func(ctx context.Context, world *comm.Comm) error {
		for _, buf := range [][]int32{make([]int32, n), must(comm.Alloc[int32](world, n))} {
			c := must(world.Dup(ctx))
			if c.Rank() != 1 {
				blames(comm.AllreduceFunc(ctx, c, buf, buf, func(a, _ int32) int32 { return a }), 1)
			} else {
				func() {
					defer func() { equal(fmt.Sprint(recover()), "in f") }()
					ok(comm.AllreduceFunc(ctx, c, buf, buf, func(int32, int32) int32 { panic("in f") }))
				}()
			}
			ok(comm.Barrier(ctx, world)) // the others have not waited for rank 1 to close c
			ok(c.Close())

			next, sum := must(world.Dup(ctx)), slices.Repeat([]int32{1}, n) // it takes over c's memory
			ok(comm.Allreduce(ctx, next, sum, sum, comm.Sum))
			same("a later sum", sum, slices.Repeat([]int32{3}, n))
			ok(next.Close())
		}
		return nil
	})
}

func TestLocationsAndVotes(t *testing.T) {
	nan, minusZero := math.NaN(), math.Copysign(0, -1)
	settings.Everywhere(t, 4, func(ctx context.Context, c *comm.Comm) error {
		me := c.Rank()
		for _, tc := range []struct {
			x        [4]float64
			min, max string
		}{
			{[4]float64{3, -1, 8, 2}, "-1 9", "8 8"},
			{[4]float64{5, 1, 5, 1}, "1 7", "5 8"},
			{[4]float64{0, minusZero, 0, 0}, "-0 9", "0 7"},
			{[4]float64{nan, -nan, 1, math.Inf(1)}, "NaN 9", "NaN 9"},
		} {
			x, at, err := comm.MinLoc(ctx, c, tc.x[me], 10-me)
			equal(fmt.Sprint(x, at, err), tc.min+" <nil>")
			h, at, err := comm.MaxLoc(ctx, c, comm.ToFloat16(float32(tc.x[me])), 10-me)
			equal(fmt.Sprint(h.Float32(), at, err), tc.max+" <nil>")
		}
		_, _, err := comm.MinLoc(ctx, c, 1i, 0)
		fails(err, comm.ErrInvalid, "complex128")

		for trues := range 5 {
			equal(must(comm.All(ctx, c, me < trues)), trues == 4)
			equal(must(comm.Any(ctx, c, me >= 4-trues)), trues > 0)
		}
		return nil
	})
}

func TestExactSums(t *testing.T) {
	const n = 3000
	r := rand.New(rand.NewPCG(1, 2))
	x, y := make([]float64, n), make([]float64, n)
	for i := range n / 2 { // large terms that cancel, among small ones
		x[i], y[i] = math.Ldexp(r.NormFloat64(), r.IntN(400)-200), r.NormFloat64()
		if x[n-1-i], y[n-1-i] = -x[i], y[i]; math.Abs(x[i]) < 1 {
			x[n-1-i] = r.NormFloat64()
		}
	}
	wide := func(x float64) *big.Float { return new(big.Float).SetPrec(5000).SetFloat64(x) }
	sum, dot := wide(0), wide(0)
	for i := range n {
		sum.Add(sum, wide(x[i]))
		dot.Add(dot, wide(0).Mul(wide(x[i]), wide(y[i])))
	}
	wantSum, _ := sum.Float64()
	wantDot, _ := dot.Float64()

	onSeveral(t, func(ctx context.Context, c *comm.Comm, _ int) {
		cut := func(rank int) int { return n * rank * rank / (c.Size() * c.Size()) }
		lo, hi := cut(c.Rank()), cut(c.Rank()+1)
		equal(must(comm.SumExact(ctx, c, x[lo:hi])), wantSum)
		equal(must(comm.DotExact(ctx, c, x[lo:hi], y[lo:hi])), wantDot)

		inf, huge, minusZero := math.Inf(1), math.MaxFloat64, math.Copysign(0, -1)
		for _, tc := range []struct {
			terms []float64
			want  float64
		}{
			{nil, 0},
			{[]float64{minusZero, minusZero}, minusZero},
			{[]float64{huge, huge, -huge}, huge},
			{[]float64{huge, huge}, inf},
			{[]float64{1, -inf}, -inf},
			{[]float64{inf, -inf}, math.NaN()},
			{[]float64{1, math.NaN()}, math.NaN()},
		} {
			var mine []float64
			for i := c.Rank(); i < len(tc.terms); i += c.Size() {
				mine = append(mine, tc.terms[i])
			}
			equal(fmt.Sprint(must(comm.SumExact(ctx, c, mine))), fmt.Sprint(tc.want))
			equal(fmt.Sprint(must(comm.DotExact(ctx, c, mine, slices.Repeat([]float64{1}, len(mine))))), fmt.Sprint(tc.want))
		}

		if c.Rank() == 0 {
			fails(second(comm.DotExact(ctx, c, x, y[1:])), comm.ErrInvalid, "x has 3000 elements and y has 2999")
		} else {
			fails(second(comm.DotExact(ctx, c, x, y)), comm.ErrMismatch, "rank 0")
		}
		equal(must(comm.SumExact(ctx, c, []float64{1})), float64(c.Size()))
	})
}

// BenchmarkSumExact compares a call on one rank with a plain loop.
func BenchmarkSumExact(b *testing.B) {
	x := make([]float64, 1<<22)
	for i := range x {
		x[i] = rand.NormFloat64()
	}
	world := must(comm.Init(b.Context()))
	defer func() { ok(world.Close()) }()
	for name, sum := range map[string]func() float64{
		"exact": func() float64 { return must(comm.SumExact(b.Context(), world, x)) },
		"plain": func() (sum float64) {
			for _, term := range x {
				sum += term
			}
			return must(comm.AllreduceOne(b.Context(), world, sum, comm.Sum))
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(8 * len(x)))
			for b.Loop() {
				sum()
			}
		})
	}
}

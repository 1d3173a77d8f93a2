package comm

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"sync"
	"unsafe"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/exact"
	"github.com/gorun/gorun/internal/fault"
)

// AllreduceFunc is [Allreduce] with a function of the caller's (MPI_Op_create and
// MPI_Allreduce). An element's result is f(…f(f(x₀, x₁), x₂)…), where xᵢ is that of rank i, so f
// need be neither commutative nor associative. It must be the same pure function on every
// rank, since any of them may compute any element. T is any type without pointers.
func AllreduceFunc[T any](ctx context.Context, c *Comm, dst, src []T, f func(a, b T) T) error {
	d, s := host(dst), host(src)
	if f == nil {
		s.err = fault.Invalid("f is nil")
	}
	return c.reduceFunc(ctx, &d, &s, func(acc, next []byte) {
		if unsafe.Sizeof(src[0]) == 0 {
			return
		}
		a, b := elem.FromBytes[T](acc), elem.FromBytes[T](next)
		for i := range a {
			a[i] = f(a[i], b[i])
		}
	})
}

func (c *Comm) reduceFunc(ctx context.Context, dst, src *operand, fold func(acc, next []byte)) error {
	return c.steps(ctx, collective.AllreduceFunc, func(ctx context.Context, invalid error) error {
		return c.foldStep(ctx, dst, src, fold, invalid)
	})
}

func (c *Comm) foldStep(ctx context.Context, dst, src *operand, fold func(acc, next []byte), invalid error) error {
	call := coll.Call{
		Verb: collective.AllreduceFunc, Dst: dst.buffer, Src: src.buffer, Unit: src.buffer.Len, Type: src.typ,
		Invalid: cmp.Or(invalid, dst.err, src.err, checkAlike(dst, src)),
	}
	return c.group.FoldFunc(ctx, &call, src.size, fold)
}

// MinLoc returns the least x of all ranks, and the loc that came with it: a rank, say, or an
// index (MPI_Allreduce with MPI_MINLOC). Among ties, the least loc wins. As with [Min], a NaN
// beats every number, and −0 is less than 0. For whole arrays, use [AllreduceFunc].
func MinLoc[T Number](ctx context.Context, c *Comm, x T, loc int) (T, int, error) {
	return locate(ctx, c, collective.MinLoc, Min, x, loc)
}

// MaxLoc is [MinLoc] for the greatest x (MPI_Allreduce with MPI_MAXLOC). Among ties, the least
// loc wins.
func MaxLoc[T Number](ctx context.Context, c *Comm, x T, loc int) (T, int, error) {
	return locate(ctx, c, collective.MaxLoc, Max, x, loc)
}

func locate[T Number](ctx context.Context, c *Comm, verb collective.Verb, op Op, x T, loc int) (best T, at int, err error) {
	err = c.steps(ctx, verb, func(ctx context.Context, invalid error) error {
		found, err := stepOne(ctx, c, verb, x, op, invalid)
		if err != nil {
			return err
		}
		own := []T{x}
		if !isNaN(elem.Of[T]().Kind(), elem.AsBytes(own)) && !bytes.Equal(elem.AsBytes(own), elem.AsBytes([]T{found})) {
			loc = math.MaxInt
		}
		if at, err = stepOne(ctx, c, verb, loc, Min, nil); err == nil {
			best = found
		}
		return err
	})
	return best, at, err
}

func isNaN(kind elem.Kind, x []byte) bool {
	switch kind {
	case elem.Half:
		return math.IsNaN(float64(elem.FromBytes[Float16](x)[0].Float32()))
	case elem.Brain:
		return math.IsNaN(float64(elem.FromBytes[BFloat16](x)[0].Float32()))
	case elem.Float32:
		return math.IsNaN(float64(elem.FromBytes[float32](x)[0]))
	case elem.Float64:
		return math.IsNaN(elem.FromBytes[float64](x)[0])
	default:
		return false
	}
}

// All reports whether x is true on every rank (MPI_Allreduce with MPI_LAND).
func All(ctx context.Context, c *Comm, x bool) (bool, error) {
	return c.vote(ctx, collective.All, And, x)
}

// Any reports whether x is true on some rank (MPI_Allreduce with MPI_LOR).
func Any(ctx context.Context, c *Comm, x bool) (bool, error) {
	return c.vote(ctx, collective.Any, Or, x)
}

func (c *Comm) vote(ctx context.Context, verb collective.Verb, op Op, x bool) (bool, error) {
	var bit uint8
	if x {
		bit = 1
	}
	err := c.steps(ctx, verb, func(ctx context.Context, invalid error) (err error) {
		bit, err = stepOne(ctx, c, verb, bit, op, invalid)
		return err
	})
	return bit == 1 && err == nil, err
}

// stepOne is AllreduceOne as a step of another collective.
func stepOne[T Number](ctx context.Context, c *Comm, verb collective.Verb, x T, op Op, invalid error) (result T, err error) {
	dstWord, srcWord := c.group.Words()
	dst, src := elem.FromBytes[T](dstWord)[:1], elem.FromBytes[T](srcWord)[:1]
	src[0] = x
	d, s := host(dst), host(src)
	if err = c.allreduceStep(ctx, verb, &d, &s, op, invalid); err == nil {
		result = dst[0]
	}
	return result, err
}

func (c *Comm) allreduceStep(ctx context.Context, verb collective.Verb, dst, src *operand, op Op, invalid error) error {
	call := c.reduction(collective.Allreduce, dst, src, op, 0)
	call.Verb, call.Invalid = verb, cmp.Or(invalid, call.Invalid)
	return c.group.Step(ctx, &call)
}

// SumExact returns the sum of the elements of all ranks' x, rounded once, to the nearest
// float64. So its bits depend neither on the number of ranks nor on how the data is divided
// or ordered. As in IEEE 754, a NaN or infinities of both signs give NaN. The ranks' x may
// differ in length. MPI has no such call; it replaces a loop and an MPI_Allreduce.
func SumExact(ctx context.Context, c *Comm, x []float64) (float64, error) {
	var sum exact.Sum
	sum.Add(x)
	if err := c.sumWords(ctx, collective.SumExact, sum.Words(), nil); err != nil {
		return 0, err
	}
	return sum.Round(), nil
}

// DotExact is [SumExact] of the products x[i]×y[i], which are not rounded either.
func DotExact(ctx context.Context, c *Comm, x, y []float64) (float64, error) {
	var dot exact.Dot
	var invalid error
	if len(x) == len(y) {
		dot.AddProducts(x, y)
	} else {
		invalid = fault.Invalid("x has %d elements and y has %d; they need the same", len(x), len(y))
	}
	if err := c.sumWords(ctx, collective.DotExact, dot.Words(), invalid); err != nil {
		return 0, err
	}
	return dot.Round(), nil
}

// spareWords carry a sum between the ranks, so that it can itself stay on the stack.
var spareWords = sync.Pool{New: func() any { return new([exact.DotWords]int64) }}

func (c *Comm) sumWords(ctx context.Context, verb collective.Verb, words []int64, wrong error) error {
	spare, _ := spareWords.Get().(*[exact.DotWords]int64)
	defer spareWords.Put(spare)
	o := host(spare[:copy(spare[:], words)])
	defer copy(words, spare[:])
	return c.steps(ctx, verb, func(ctx context.Context, invalid error) error {
		return c.allreduceStep(ctx, verb, &o, &o, Sum, cmp.Or(invalid, wrong))
	})
}

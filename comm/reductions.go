package comm

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/exact"
	"github.com/gorun/gorun/internal/fault"
)

// AllreduceFunc is [Allreduce] with a function of the caller's (MPI_Op_create and
// MPI_Allreduce). An element's result is f(…f(f(x₀, x₁), x₂)…), where xᵢ is that of rank i, so f
// need be neither commutative nor associative. It must be the same pure function on every
// rank, since any of them may compute any element. T is any type without pointers.
func AllreduceFunc[T any](ctx context.Context, c *Comm, dst, src []T, f func(a, b T) T) error {
	var d, s operand
	setHosts(&d, &s, dst, src)
	if f == nil {
		s.err = fault.Invalid("f is nil")
	}
	return c.reduceFunc(ctx, &d, &s, folder[T](f))
}

type folder[T any] func(a, b T) T

// Fold takes four elements at a time, since each call of f makes the loop save its own state.
func (f folder[T]) Fold(accBytes, nextBytes []byte) {
	if unsafe.Sizeof(*new(T)) == 0 {
		return
	}
	acc, next := elem.FromBytes[T](accBytes), elem.FromBytes[T](nextBytes)
	for ; len(acc) >= 4; acc, next = acc[4:], next[4:] {
		a, b := (*[4]T)(acc), (*[4]T)(next)
		a[0] = f(a[0], b[0])
		a[1] = f(a[1], b[1])
		a[2] = f(a[2], b[2])
		a[3] = f(a[3], b[3])
	}
	for i := range acc {
		acc[i] = f(acc[i], next[i])
	}
}

func (c *Comm) reduceFunc(ctx context.Context, dst, src *operand, f collective.Folder) error {
	call := collective.Call{
		Name: collective.AllreduceFunc, Dst: dst.buffer, Src: src.buffer, Length: src.buffer.Len, Type: src.typ,
		Invalid: cmp.Or(dst.err, src.err, checkAlike(dst, src)),
	}
	return c.steps(ctx, call.Name, func(ctx context.Context) error {
		defer c.job.uses.HoldPair(&call.Dst, &call.Src).Release()
		return c.group.ReduceFunc(ctx, &call, src.size, f)
	})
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

// A candidate for MinLoc or MaxLoc is three words, of which the least in order win: the value's rank among
// all values, its loc, and its bits.
const candidateSize = 3 * 8

type keepBest struct{}

func (keepBest) Fold(acc, next []byte) {
	if slices.Compare(elem.FromBytes[uint64](next), elem.FromBytes[uint64](acc)) < 0 {
		copy(acc, next)
	}
}

func locate[T Number](ctx context.Context, c *Comm, name collective.Name, op Op, x T, loc int) (best T, at int, err error) {
	const signBit = 1 << 63
	err = c.steps(ctx, name, func(ctx context.Context) error {
		dst, src := c.group.Words()
		own, found, value := elem.FromBytes[uint64](src), elem.FromBytes[uint64](dst), host[T](nil)
		clear(own)
		elem.FromBytes[T](src[16:])[0] = x
		own[0], own[1] = ordinal(value.typ.Kind(), src[16:], op), uint64(loc)^signBit
		err := c.group.Step(ctx, &collective.Call{
			Name: name, Pattern: collective.Allreduce, Type: value.typ, Combine: keepBest{}, Invalid: checkOp(&value, op),
			Dst: contract.Host(dst[:candidateSize]), Src: contract.Host(src[:candidateSize]), Length: candidateSize,
		})
		if err == nil {
			best, at = elem.FromBytes[T](dst[16:])[0], int(found[1]^signBit)
		}
		return err
	})
	return best, at, err
}

// ordinal returns a word that is the less, the better Min or Max likes the number at the start of x.
// Zeroes follow that number.
func ordinal(kind elem.Kind, x []byte, op Op) uint64 {
	word, f := elem.FromBytes[uint64](x)[0], 0.0
	switch kind {
	case elem.Int8, elem.Int16, elem.Int32, elem.Int64:
		word ^= 1 << (8*kind.Size() - 1)
	case elem.Half:
		f = float64(elem.FromBytes[Float16](x)[0].Float32())
	case elem.Brain:
		f = float64(elem.FromBytes[BFloat16](x)[0].Float32())
	case elem.Float32:
		f = float64(elem.FromBytes[float32](x)[0])
	case elem.Float64:
		f = elem.FromBytes[float64](x)[0]
	default:
	}
	if math.IsNaN(f) {
		return 0
	}
	if kind >= elem.Half { // a negative number's bits grow as it falls
		word = math.Float64bits(f)
		word ^= uint64(int64(word)>>63) | 1<<63
	}
	if op == Max {
		return ^word
	}
	return word
}

// All reports whether x is true on every rank (MPI_Allreduce with MPI_LAND).
func All(ctx context.Context, c *Comm, x bool) (bool, error) {
	return c.vote(ctx, collective.All, And, x)
}

// Any reports whether x is true on some rank (MPI_Allreduce with MPI_LOR).
func Any(ctx context.Context, c *Comm, x bool) (bool, error) {
	return c.vote(ctx, collective.Any, Or, x)
}

func (c *Comm) vote(ctx context.Context, name collective.Name, op Op, x bool) (bool, error) {
	var bit uint8
	if x {
		bit = 1
	}
	bit, err := allreduceOne(ctx, c, name, bit, op)
	return bit == 1, err
}

func allreduceOne[T Number](ctx context.Context, c *Comm, name collective.Name, x T, op Op) (result T, err error) {
	ctx, err = c.begin(ctx, name)
	if err != nil {
		return result, err
	}
	dst, src := c.group.Words()
	elem.FromBytes[T](src)[0] = x
	var call collective.Call
	call.Name, call.Pattern, call.Type, call.Length = name, collective.Allreduce, elem.Of[T](), int(unsafe.Sizeof(x))
	call.Dst.SetHost(dst[:call.Length])
	call.Src.SetHost(src[:call.Length])
	setOp(&call, op)
	err = c.group.Step(ctx, &call)
	if err == nil {
		result = elem.FromBytes[T](dst)[0]
	}
	return result, c.end(name, err)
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

func (c *Comm) sumWords(ctx context.Context, name collective.Name, words []int64, wrong error) error {
	spare, _ := spareWords.Get().(*[exact.DotWords]int64)
	defer spareWords.Put(spare)
	o := host(spare[:copy(spare[:], words)])
	defer copy(words, spare[:])
	var call collective.Call
	c.describeReduction(&call, collective.Allreduce, &o, &o, Sum, 0)
	call.Name, call.Invalid = name, wrong
	return c.collective(ctx, &call)
}

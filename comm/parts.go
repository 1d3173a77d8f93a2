package comm

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"unsafe"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
)

// parts is one side of a …v call without its Go type: a slice for each rank, a single slice,
// or slices that are still to be made.
type parts struct {
	none operand // no elements, of the right type
	n    int

	// The first of these that is set gives the slices.
	headers [][]byte // of host slices, so their lengths count elements and not bytes
	at      func(i int) operand
	only    operand

	// make returns parts with these counts: one for each rank, or a single one for a
	// scatter. It is not called on a rank that takes nothing from a gather.
	make func(counts []int) (parts, error)
}

func (p *parts) part(i int) operand {
	switch {
	case p.headers != nil:
		o := p.none
		o.buffer = contract.Host(unsafe.Slice(unsafe.SliceData(p.headers[i]), len(p.headers[i])*o.size))
		return o
	case p.at != nil:
		return p.at(i)
	}
	return p.only
}

// variation is the memory that a …v call works in.
type variation struct {
	coll.Varied
	extents []extent
}

var variations = sync.Pool{New: func() any { return new(variation) }}

// vary is any …v call.
func (c *Comm) vary(ctx context.Context, verb, shape collective.Verb, dst, src parts, root int) error {
	return c.steps(ctx, verb, func(ctx context.Context, invalid error) error {
		return c.varyStep(ctx, verb, shape, &dst, &src, root, invalid)
	})
}

func (c *Comm) varyStep(ctx context.Context, verb, shape collective.Verb, dst, src *parts, root int, invalid error) error {
	v, _ := variations.Get().(*variation)
	defer func() {
		clear(v.Dst)
		clear(v.Src)
		v.Make, v.Invalid = nil, nil
		variations.Put(v)
	}()
	n := c.Size()
	v.Verb, v.Shape, v.Type, v.Root = verb, shape, src.none.typ, root
	v.Dst, v.Src = slices.Grow(v.Dst[:0], n)[:n], slices.Grow(v.Src[:0], n)[:n]
	if v.Invalid = cmp.Or(invalid, src.none.err, c.checkRank("root", root)); v.Invalid == nil {
		v.Invalid = v.arrange(dst, src, c.Rank())
	}
	return c.group.Vary(ctx, &v.Varied)
}

// arrange sorts the arguments by rank, and returns what is wrong with them.
func (v *variation) arrange(dst, src *parts, self int) error {
	from, to := v.Dst, v.Src // the ranks that this one deals with
	switch v.Shape {
	case collective.Gather:
		if to = to[v.Root:][:1]; self != v.Root {
			from = nil
		}
	case collective.Scatter:
		if from = from[v.Root:][:1]; self != v.Root {
			to = nil
		}
	case collective.Allgather:
		to = to[:1]
	}
	if err := fill(to, src, "src"); err != nil {
		return err
	}
	for rank := 1; v.Shape == collective.Allgather && rank < len(v.Src); rank++ {
		v.Src[rank] = v.Src[0]
	}
	if dst.make == nil {
		if err := fill(from, dst, "dst"); err != nil {
			return err
		}
		return v.checkExtents(self)
	}
	v.Make = maker(from, dst.make, dst.none.size, v.Shape == collective.Scatter, v.Root)
	return nil
}

// maker returns a Varied's Make, which fills from.
func maker(from []contract.Buffer, build func([]int) (parts, error), size int, scatter bool, root int) func([]int) error {
	return func(lengths []int) error {
		if len(from) == 0 {
			return nil
		}
		if scatter {
			lengths = lengths[root:][:1]
		}
		counts := make([]int, len(lengths))
		for i, length := range lengths {
			counts[i] = length / size
		}
		made, err := build(counts)
		if err != nil {
			return err
		}
		return fill(from, &made, "dst")
	}
}

// fill stores an argument's buffers, unless this rank has no use for it.
func fill(buffers []contract.Buffer, p *parts, name string) error {
	if len(buffers) > 0 && p.n != len(buffers) {
		return fault.Invalid("%s has %d slices, and needs one for each of the %d ranks", name, p.n, len(buffers))
	}
	for i := range buffers {
		o := p.part(i)
		if buffers[i] = o.buffer; o.err != nil {
			return o.err
		}
	}
	return nil
}

// extent is the addresses of a part.
type extent struct {
	lo, hi  uint64
	written bool
}

// checkExtents makes sure that no part that is written overlaps another, except in place.
func (v *variation) checkExtents(self int) error {
	v.extents = v.extents[:0]
	add := func(b contract.Buffer, written bool) {
		lo := b.Address()
		if b.Space != nil {
			lo |= 1 << 63 // apart from every address of the host
		}
		if b.Len > 0 {
			v.extents = append(v.extents, extent{lo, lo + uint64(b.Len), written})
		}
	}
	for _, dst := range v.Dst {
		add(dst, true)
	}
	for rank, src := range v.Src {
		inPlace := src.Address() == v.Dst[rank].Address() && src.Len == v.Dst[rank].Len
		if rank == self && !inPlace || rank != self && v.Shape != collective.Allgather && (v.Shape != collective.Alltoall || !inPlace) {
			add(src, false)
		}
	}
	slices.SortFunc(v.extents, func(a, b extent) int { return cmp.Compare(a.lo, b.lo) })
	var endOfAny, endOfWritten uint64
	for _, e := range v.extents {
		if e.lo < endOfWritten || e.written && e.lo < endOfAny {
			return fault.Invalid("a slice of dst overlaps another, or src; to work in place, pass the same slice for a rank's part in both")
		}
		if endOfAny = max(endOfAny, e.hi); e.written {
			endOfWritten = e.hi
		}
	}
	return nil
}

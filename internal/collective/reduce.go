package collective

import (
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/spare"
	"github.com/gorun/gorun/internal/vec"
)

// tile is how much of each input a scan or a Combine takes at a time, so that the running result stays in
// the first-level cache.
const tile = 8 << 10

// Folder is an operation that is not built in.
type Folder interface {
	// Fold stores in each element of acc the result for it and that of next.
	Fold(acc, next []byte)
}

// Reduce stores the reduction of srcs, in their order, in dst. That may be the first of them, and
// without Combine any of them.
func (c *Call) Reduce(dst []byte, srcs ...[]byte) {
	switch {
	case len(dst) == 0:
	case c.Combine == nil:
		vec.Reduce(c.Type.Kind(), c.Op, [][]byte{dst}, srcs)
	default: // the inputs are short, so borrowing a buffer as fold does would show
		copy(dst, srcs[0])
		for _, src := range srcs[1:] {
			c.Combine.Fold(dst, src)
		}
	}
}

// fold stores in each of dsts what Combine makes of srcs.
func (c *Call) fold(dsts, srcs [][]byte) {
	room := spare.Borrow(min(len(srcs[0]), tile))
	defer spare.Return(room)
	for at := 0; at < len(srcs[0]); at += tile {
		acc := (*room)[:copy(*room, srcs[0][at:])]
		for _, src := range srcs[1:] {
			c.Combine.Fold(acc, src[at:][:len(acc)])
		}
		for _, dst := range dsts {
			copy(dst[at:], acc)
		}
	}
}

// Operands is the same range of every rank's input, and of its result if it is to get one.
// A rank's result may take the place of its input.
type Operands struct{ Dsts, Srcs [][]byte }

// Add adds the next rank's. dst is nil if it gets no result.
func (o *Operands) Add(dst, src []byte) { o.Dsts, o.Srcs = append(o.Dsts, dst), append(o.Srcs, src) }

// Reduce computes the results of a call in rank order, and empties o.
func (o *Operands) Reduce(c *Call, access vec.Access) {
	switch kind := c.Type.Kind(); {
	case len(o.Srcs[0]) == 0:
	case !c.Pattern.Scans():
		dsts := o.Dsts[:0]
		for _, dst := range o.Dsts {
			if dst != nil {
				dsts = append(dsts, dst)
			}
		}
		if c.Combine != nil {
			c.fold(dsts, o.Srcs)
		} else {
			vec.ReduceWith(access, kind, c.Op, dsts, o.Srcs)
		}
	case kind == elem.Half || kind == elem.Brain:
		// These are rounded once, so no result serves the next. The last comes first, in case it is in place.
		for rank := len(o.Dsts) - 1; rank >= 0; rank-- {
			c.Reduce(o.Dsts[rank], o.Srcs[:c.Inputs(rank, len(o.Srcs))]...)
		}
	default:
		o.scan(c)
	}
	clear(o.Dsts)
	clear(o.Srcs)
	o.Dsts, o.Srcs = o.Dsts[:0], o.Srcs[:0]
}

func (o *Operands) scan(c *Call) {
	room := spare.Borrow(2 * tile)
	defer spare.Return(room)
	for at := 0; at < len(o.Srcs[0]); at += tile {
		first := Segment(o.Srcs[0], at, tile)
		before, after := (*room)[:len(first)], (*room)[tile:][:len(first)]
		for rank, src := range o.Srcs {
			if rank == 0 {
				copy(after, first)
			} else {
				c.Reduce(after, before, Segment(src, at, tile))
			}
			result := after
			if c.Pattern == Exscan {
				result = before
			}
			copy(Segment(o.Dsts[rank], at, tile), result)
			before, after = after, before
		}
	}
}

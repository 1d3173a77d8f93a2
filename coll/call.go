package coll

import (
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// Call is one rank's arguments to a collective, which it has checked as far as it can
// alone.
type Call struct {
	// Verb is what the user called, and Shape the verb from Barrier to Exscan that
	// says how the data moves.
	Verb, Shape collective.Verb

	// Dst and Src are contiguous, and empty where this rank has no use for them. A
	// broadcast has its buffer as Src on the root, and as Dst elsewhere.
	Dst, Src contract.Buffer

	// Unit is the length that all ranks must agree on: what one rank has for another,
	// or the whole input of a reduction.
	Unit int
	Type elem.Type
	Op   elem.Op
	Root int

	// Inside is 1 more than where Dst starts in Src, for a ReduceScatter in place.
	Inside int

	// Invalid is what is wrong with the arguments, or nil. The rank still takes part in
	// the opening, so that the others learn of it.
	Invalid error

	// quiet says that the rank has yet to wait for a queue whose work cannot touch the buffers.
	quiet bool
}

func (c *Call) reduces() bool  { return c.Shape >= collective.Reduce }
func (c *Call) fromRoot() bool { return c.Shape == collective.Bcast || c.Shape == collective.Scatter }
func (c *Call) toRoot() bool   { return c.Shape == collective.Gather || c.Shape == collective.Reduce }

// split says that Src has a part for each rank, and joined that Dst has one from each.
func (c *Call) split() bool { return splits(c.Shape) }
func (c *Call) joined() bool {
	return c.Shape == collective.Gather || c.Shape == collective.Allgather || c.Shape == collective.Alltoall
}

func (c *Call) sends(rank int) bool { return !c.fromRoot() || rank == c.Root }

func (c *Call) receives(rank int) bool {
	switch c.Shape {
	case collective.Bcast:
		return rank != c.Root
	case collective.Exscan:
		return rank != 0
	default:
		return !c.toRoot() || rank == c.Root
	}
}

// offsets returns where the part that one rank has for another lies in their buffers.
func (c *Call) offsets(from, to int) (src, dst int) {
	if c.split() {
		src = to * c.Unit
	}
	if c.joined() {
		dst = from * c.Unit
	}
	return src, dst
}

func splits(shape collective.Verb) bool {
	return shape == collective.Scatter || shape == collective.Alltoall
}

// srcLength returns the length of a Src among n ranks.
func srcLength(shape collective.Verb, unit, n int) int {
	if splits(shape) {
		return unit * n
	}
	return unit
}

// inputs returns how many of n ranks, from the first, go into a rank's result.
func (c *Call) inputs(rank, n int) int {
	switch c.Shape {
	case collective.Scan:
		return rank + 1
	case collective.Exscan:
		return rank
	default:
		return n
	}
}

func (c *Call) inPlace() bool { return contract.Overlap(&c.Dst, &c.Src) }

func (c *Call) onDevice() bool { return c.Src.Space != nil || c.Dst.Space != nil }

// space returns the queue for the call's work on a device, or nil.
func (c *Call) space() contract.Space {
	if c.Dst.Space != nil {
		return c.Dst.Space
	}
	return c.Src.Space
}

// share returns the bounds of part i of n of length bytes, cut at cache lines.
func share(length, n, i int) (lo, hi int) {
	each := ((length+n-1)/n + 63) &^ 63
	return min(i*each, length), min((i+1)*each, length)
}

// place copies src to dst, unless it is there already.
func place(dst, src []byte) {
	if len(src) > 0 && &dst[0] != &src[0] {
		vec.Copy(dst, src)
	}
}

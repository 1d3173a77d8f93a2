package collective

import (
	"cmp"
	"iter"
	"math/bits"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// Call is one rank's arguments to one step of a collective, which it has checked as far as it can
// alone. A block is what one rank has for another.
type Call struct {
	// Name is what the user called, and Pattern says how the data of this step moves.
	Name, Pattern Name

	Op   elem.Op
	Root int
	Type elem.Type

	// Length is that of every block in bytes, or of the whole input of a reduction.
	Length int

	// Dst and Src are contiguous, and empty where this rank has no use for them. A
	// broadcast has its buffer as Src on the root, and as Dst elsewhere.
	Dst, Src contract.Buffer

	// Vector takes the place of Length, Dst and Src where the blocks differ in length.
	Vector *Vector

	// Offsets says where each rank's result starts in the input of a ReduceScatter, and where
	// the last one ends. If it is nil, the ranks find that out from the lengths of their Dst.
	Offsets []int

	// Combine takes the place of Op in an Allreduce. On one host it is applied in rank order, to pieces
	// that are cut at cache lines, and may panic. Across hosts it has to be associative and
	// commutative, and the input at most a cache line.
	Combine Folder

	// Average has a sum divided by the number of ranks.
	Average bool

	// Fusion, if set, offers later calls that could travel with this Allreduce in device memory.
	Fusion *Fusion

	// Invalid is what is wrong with the arguments, or nil. The rank takes its turn all the same,
	// so that the others learn of it.
	Invalid error
}

// Fusion is the calls that follow an Allreduce, and differ from it only in their buffers, which
// are ready and not empty. Those that all ranks offer with equal lengths may be run with it. It has
// none until all ranks have arrived.
type Fusion struct {
	Calls []*Call

	// Taken is how many of them, from the first, a step has completed.
	Taken int
}

// MostFused is the most calls that a Fusion offers. It bounds what a rank that is far ahead of
// the others prepares in vain.
const MostFused = 255

// Vector has the blocks of a …v call, which the call may empty as it delivers them.
type Vector struct {
	// Dst has what this rank takes from each rank, and Src what it has for each, whatever the
	// pattern. Only in an Alltoall may the two for another rank be the same memory.
	Dst, Src []contract.Buffer

	// Make, if set, fills Dst once the lengths are known. It is set on all ranks or on none.
	Make func(lengths []int) error
}

// Sends reports whether a rank has input.
func (c *Call) Sends(rank int) bool { return rank == c.Root || !c.Pattern.FromRoot() }

// Receives reports whether a rank has a result.
func (c *Call) Receives(rank int) bool {
	switch c.Pattern {
	case Bcast:
		return rank != c.Root
	case Exscan:
		return rank != 0
	default:
		return rank == c.Root || !c.Pattern.ToRoot()
	}
}

// Inputs returns how many of n ranks, from the first, go into a rank's result.
func (c *Call) Inputs(rank, n int) int {
	switch c.Pattern {
	case Scan:
		return rank + 1
	case Exscan:
		return rank
	default:
		return n
	}
}

// Starts returns where the block that one rank has for another starts in their Src and their Dst.
func (c *Call) Starts(from, to int) (src, dst int) {
	if c.Pattern.Splits() {
		src = to * c.Length
	}
	if c.Pattern.Joins() {
		dst = from * c.Length
	}
	return src, dst
}

func (c *Call) out(to int) (b *contract.Buffer, lo, hi int) {
	switch {
	case c.Vector != nil:
		return &c.Vector.Src[to], 0, c.Vector.Src[to].Len
	case c.Src.Len == 0 || !c.Receives(to):
		return &c.Src, 0, 0
	}
	lo, _ = c.Starts(0, to)
	return &c.Src, lo, lo + c.Length
}

func (c *Call) in(from int) (b *contract.Buffer, lo, hi int) {
	switch {
	case c.Vector != nil:
		return &c.Vector.Dst[from], 0, c.Vector.Dst[from].Len
	case c.Dst.Len == 0 || !c.Sends(from):
		return &c.Dst, 0, 0
	}
	_, lo = c.Starts(from, 0)
	return &c.Dst, lo, lo + c.Length
}

// Out returns the block that this rank has for a rank, which may be empty. With In, it lets one
// algorithm serve equal and unequal blocks.
func (c *Call) Out(to int) contract.Buffer {
	b, lo, hi := c.out(to)
	return b.Slice(lo, hi)
}

// In returns the place for the block from a rank.
func (c *Call) In(from int) contract.Buffer {
	b, lo, hi := c.in(from)
	return b.Slice(lo, hi)
}

// OutBytes is Out in host memory.
func (c *Call) OutBytes(to int) []byte {
	b, lo, hi := c.out(to)
	return b.Bytes()[lo:hi]
}

// InBytes is In in host memory.
func (c *Call) InBytes(from int) []byte {
	b, lo, hi := c.in(from)
	return b.Bytes()[lo:hi]
}

// Outgoing returns the different blocks that this rank has in a call with a Vector: one for each
// rank if the pattern splits, and otherwise at most one.
func (c *Call) Outgoing(self int) []contract.Buffer {
	switch {
	case !c.Sends(self):
		return nil
	case c.Pattern.Splits():
		return c.Vector.Src
	}
	return c.Vector.Src[c.Root:][:1]
}

// Buffers yields those of the call that are not empty.
func (c *Call) Buffers() iter.Seq[contract.Buffer] {
	return func(yield func(contract.Buffer) bool) {
		if c.Dst.Len > 0 && !yield(c.Dst) || c.Src.Len > 0 && !yield(c.Src) || c.Vector == nil {
			return
		}
		for _, side := range [...][]contract.Buffer{c.Vector.Dst, c.Vector.Src} {
			for i := range side {
				if side[i].Len > 0 && !yield(side[i]) {
					return
				}
			}
		}
	}
}

// First returns the first of Buffers, or an empty one. All of a call's are in one kind of memory,
// and this one's Space queues the call's work on a device.
func (c *Call) First() *contract.Buffer {
	switch {
	case c.Vector != nil:
		return c.Vector.first()
	case c.Dst.Len > 0:
		return &c.Dst
	case c.Src.Len > 0:
		return &c.Src
	}
	return &nothing
}

func (v *Vector) first() *contract.Buffer {
	for _, side := range [...][]contract.Buffer{v.Dst, v.Src} {
		for i := range side {
			if side[i].Len > 0 {
				return &side[i]
			}
		}
	}
	return &nothing
}

var nothing contract.Buffer

// AwaitDevices waits for the earlier work on the queues of a call in device memory, except for the
// buffers that skip, which may be nil, reports.
func (c *Call) AwaitDevices(skip func(contract.Buffer) bool) error {
	var last contract.Space
	for buf := range c.Buffers() {
		if buf.Space == last || buf.Space.Quiet() || skip != nil && skip(buf) {
			continue
		}
		if err := buf.Space.Wait(); err != nil {
			return err
		}
		last = buf.Space
	}
	return nil
}

// InPlace reports whether a result takes the place of an input that another rank reads.
func (c *Call) InPlace(self int) bool {
	if c.Vector == nil {
		return contract.Overlap(&c.Dst, &c.Src)
	}
	for rank := range c.Vector.Src {
		if rank != self && contract.Overlap(&c.Vector.Dst[rank], &c.Vector.Src[rank]) {
			return true
		}
	}
	return false
}

// Chunk returns the bounds of the input that one of n ranks reduces.
func (c *Call) Chunk(rank, n int) (lo, hi int) {
	if c.Pattern == ReduceScatter {
		return c.Offsets[rank], c.Offsets[rank+1]
	}
	return Cut(c.Length, n, rank)
}

// Wanted returns the part of the input from lo to hi whose reduction a rank gets, and where that
// starts in its Dst. The part may be empty.
func (c *Call) Wanted(rank, lo, hi int) (from, to, at int) {
	first, end := 0, c.Length
	if c.Pattern == ReduceScatter {
		first, end = c.Offsets[rank], c.Offsets[rank+1]
	}
	from, to = max(lo, first), min(hi, end)
	if from >= to || !c.Receives(rank) {
		return lo, lo, 0
	}
	return from, to, from - first
}

// LongestChunk returns the length of the longest of them.
func (c *Call) LongestChunk(n int) (longest int) {
	for rank := range n {
		lo, hi := c.Chunk(rank, n)
		longest = max(longest, hi-lo)
	}
	return longest
}

// Result returns the part of this rank's Dst that stands for the input from lo to hi, or nil.
func (c *Call) Result(self, lo, hi int) []byte {
	switch {
	case !c.Receives(self):
		return nil
	case c.Pattern == ReduceScatter:
		return c.Dst.Bytes()[lo-c.Offsets[self] : hi-c.Offsets[self]]
	}
	return c.Dst.Bytes()[lo:hi]
}

// Cut returns the bounds of part i of n of length bytes, cut at cache lines.
func Cut(length, n, i int) (lo, hi int) {
	each := ((length+n-1)/n + 63) &^ 63
	return min(i*each, length), min((i+1)*each, length)
}

// ShareStart returns where the i-th of some even shares of n begins: i·n/shares, without overflow.
func ShareStart(n, i, shares int) int {
	hi, lo := bits.Mul(uint(n), uint(i))
	at, _ := bits.Div(hi, lo, uint(shares))
	return int(at)
}

// Segment returns at most n bytes of b, from at on.
func Segment(b []byte, at, n int) []byte { return b[min(at, len(b)):min(at+n, len(b))] }

// Copy copies between buffers of one length in any kinds of memory, unless they are the same.
func Copy(dst, src contract.Buffer) error {
	space := dst.Space
	if space == nil {
		space = src.Space
	}
	switch {
	case src.Len == 0 || contract.Overlap(&dst, &src):
	case space == nil:
		vec.Copy(dst.Bytes(), src.Bytes())
	default:
		return cmp.Or(space.Copy(dst, src), space.Wait())
	}
	return nil
}

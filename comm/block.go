package comm

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
)

// Block is a rectangular part of an n-dimensional array, such as a column or a face
// (MPI_Type_create_subarray). Like a slice, it is a small value that refers to the array. As a
// message it is its elements in the array's order, so it matches a slice, or a block of any
// shape. The zero Block is empty.
//
// If [NewBlock] or Slice is given bad arguments, the call that uses the block returns the error.
type Block[T any] struct {
	array []T
	box   box
}

// maxDims keeps a Block free of allocations.
const maxDims = contract.MaxAxes

// box is a Block without its array.
type box struct {
	dims int
	axes [maxDims]struct{ size, lo, hi int } // the block has lo up to hi of the array's size
	err  error
}

// NewBlock returns the whole of array, seen with the given length along each of up to 8
// dimensions. The last index changes fastest, as in C: with a shape of rows, cols, element (i, j)
// is array[i*cols+j].
func NewBlock[T any](array []T, shape ...int) (b Block[T]) {
	b.array = array
	b.box.cover(len(array), shape)
	return b
}

// cover makes a zero box that of a whole array.
func (b *box) cover(length int, shape []int) {
	if len(shape) == 0 || len(shape) > maxDims {
		b.err = fault.Invalid("NewBlock was given %d dimensions, and takes 1 to %d", len(shape), maxDims)
		return
	}
	b.dims = len(shape)
	elements, negative := uint(1), false
	for dim, size := range shape {
		b.axes[dim].size, b.axes[dim].hi, negative = size, size, negative || size < 0
		overflow, product := bits.Mul(elements, uint(size))
		elements = product
		if overflow != 0 {
			elements = math.MaxUint
		}
	}
	if negative || elements != uint(length) {
		b.err = fault.Invalid("NewBlock was given %d elements, which do not have the shape %v", length, slices.Clone(shape))
	}
}

// Slice returns the part of b whose index along dim is from lo up to hi, and which is
// otherwise the same. Of a matrix m, m.Slice(0, i, i+1) is row i and m.Slice(1, j, j+1) column j.
func (b Block[T]) Slice(dim, lo, hi int) Block[T] {
	b.box.narrow(dim, lo, hi)
	return b
}

func (b *box) narrow(dim, lo, hi int) {
	switch {
	case b.err != nil:
	case dim < 0 || dim >= b.dims:
		b.err = fault.Invalid("Slice was given dimension %d; the block has %d, numbered from 0", dim, b.dims)
	case lo < 0 || hi < lo || hi > b.axes[dim].hi-b.axes[dim].lo:
		b.err = fault.Invalid("Slice was given %d:%d, and the block's dimension %d has the length %d", lo, hi, dim, b.axes[dim].hi-b.axes[dim].lo)
	default:
		a := &b.axes[dim]
		a.lo, a.hi = a.lo+lo, a.lo+hi
	}
}

// SendBlock is [Send] of a block.
func SendBlock[T any](ctx context.Context, c *Comm, b Block[T], dest, tag int) error {
	s := borrowStrides()
	defer s.giveBack()
	var o operand
	setHost(&o, b.array)
	b.box.carve(&o, s)
	return c.send(ctx, "SendBlock", &o, dest, tag, 0)
}

// RecvBlock is [Recv] into a block. It leaves the rest of the array alone.
func RecvBlock[T any](ctx context.Context, c *Comm, b Block[T], source, tag int) (Status, error) {
	s := borrowStrides()
	defer s.giveBack()
	var o operand
	setHost(&o, b.array)
	b.box.carve(&o, s)
	return c.recv(ctx, "RecvBlock", &o, source, tag, 0, nil)
}

// IsendBlock is [Isend] of a block. The request owns only the block's elements.
func IsendBlock[T any](ctx context.Context, c *Comm, b Block[T], dest, tag int) *Request {
	s := borrowStrides()
	defer s.giveBack()
	var o operand
	setHost(&o, b.array)
	b.box.carve(&o, s)
	return c.isend(ctx, "IsendBlock", &o, dest, tag, 0)
}

// IrecvBlock is [Irecv] into a block. The request owns only the block's elements.
func IrecvBlock[T any](ctx context.Context, c *Comm, b Block[T], source, tag int) *Request {
	s := borrowStrides()
	defer s.giveBack()
	var o operand
	setHost(&o, b.array)
	b.box.carve(&o, s)
	return c.irecv(ctx, "IrecvBlock", &o, source, tag)
}

// SendrecvBlock is [Sendrecv] of blocks. They may be of one array, and may overlap: what is
// sent is what src held before the call.
func SendrecvBlock[T any](ctx context.Context, c *Comm, dst Block[T], source int, src Block[T], dest, tag int) (Status, error) {
	var in, out operand
	setHosts(&in, &out, dst.array, src.array)
	return c.sendrecvBlock(ctx, &dst.box, &in, source, &src.box, &out, dest, tag)
}

func (c *Comm) sendrecvBlock(ctx context.Context, dst *box, in *operand, source int, src *box, out *operand, dest, tag int) (Status, error) {
	inStrides, outStrides := borrowStrides(), borrowStrides()
	defer inStrides.giveBack()
	defer outStrides.giveBack()
	oneArray := in.buffer.Address() == out.buffer.Address()
	dst.carve(in, inStrides)
	src.carve(out, outStrides)
	if source != NoRank && dest != NoRank && in.buffer.Len > 0 && out.buffer.Len > 0 && (!oneArray || !dst.clearOf(src)) &&
		contract.Overlap(new(contract.Host(inStrides.Base)), new(contract.Host(outStrides.Base))) {
		packed := make([]byte, out.buffer.Len)
		outStrides.Gather(packed, 0)
		out.buffer = contract.Host(packed)
	}
	return c.sendrecv(ctx, "SendrecvBlock", in, source, out, dest, tag)
}

// clearOf reports whether two boxes of one array are sure to have no element in common.
func (b *box) clearOf(other *box) bool {
	apart := false
	for dim := range max(b.dims, other.dims) {
		mine, theirs := &b.axes[dim], &other.axes[dim]
		if mine.size != theirs.size {
			return false
		}
		apart = apart || mine.hi <= theirs.lo || theirs.hi <= mine.lo
	}
	return apart
}

// strides is a contract.Block with room for its axes. The engine copies what a request needs of it.
type strides struct {
	contract.Block
	axes [maxDims]contract.Axis
}

var spareStrides = sync.Pool{New: func() any { return new(strides) }}

func borrowStrides() *strides {
	s, _ := spareStrides.Get().(*strides)
	return s
}

func (s *strides) giveBack() {
	s.Base = nil
	spareStrides.Put(s)
}

// carve narrows the operand of the whole array to b, which it describes in s. A block whose
// elements are adjacent becomes a plain buffer, and takes the same paths as a slice.
func (b *box) carve(o *operand, s *strides) {
	array := o.buffer.Bytes()
	o.buffer = contract.Buffer{}
	if o.err == nil {
		o.err = b.err
	}
	if o.err != nil || len(array) == 0 {
		return
	}
	s.Run, s.Axes = o.size, s.axes[:0]
	first, last, stride := 0, 0, o.size
	for dim := b.dims - 1; dim >= 0; dim-- {
		a := &b.axes[dim]
		switch count, outer := a.hi-a.lo, len(s.Axes)-1; {
		case count == 0:
			return
		case count == 1:
		case s.Run == stride:
			s.Run *= count
		case outer >= 0 && s.Axes[outer].Count*s.Axes[outer].Stride == stride:
			s.Axes[outer].Count *= count
		default:
			s.Axes = append(s.Axes, contract.Axis{Count: count, Stride: stride})
		}
		first, last, stride = first+a.lo*stride, last+(a.hi-1)*stride, stride*a.size
	}
	s.Base = array[first : last+o.size]
	if len(s.Axes) == 0 {
		o.buffer.SetHost(s.Base)
	} else {
		o.buffer.Len, o.buffer.Block = s.Len(), &s.Block
	}
}

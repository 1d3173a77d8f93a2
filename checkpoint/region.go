package checkpoint

import "iter"

// A box is the indices from lo up to hi along each dimension.
type box struct{ lo, hi []int }

func (b box) count() int {
	n := 1
	for dim := range b.lo {
		n *= b.hi[dim] - b.lo[dim]
	}
	return n
}

func (b box) overlaps(other box) bool {
	for dim := range b.lo {
		if max(b.lo[dim], other.lo[dim]) >= min(b.hi[dim], other.hi[dim]) {
			return false
		}
	}
	return true
}

// A region is where the bytes of a box lie, in a file or in memory: runs of adjacent bytes, repeated
// along some axes. Packed, those bytes are the runs end to end.
type region struct {
	start, run int
	axes       []axis // outermost first
	size       int    // of all runs
}

type axis struct{ count, stride int }

// newRegion returns that of a box whose first element lies at start. The strides count elements.
func newRegion(start int, b box, strides []int, elementSize int) region {
	r := region{start: start, run: elementSize, size: b.count() * elementSize}
	for dim := len(strides) - 1; dim >= 0; dim-- {
		a := axis{b.hi[dim] - b.lo[dim], strides[dim] * elementSize}
		if len(r.axes) == 0 && a.stride == r.run {
			r.run *= a.count
		} else if a.count != 1 {
			r.axes = append([]axis{a}, r.axes...)
		}
	}
	return r
}

// before returns how many of r's bytes lie before an offset.
func (r *region) before(offset int) int {
	offset -= r.start
	if offset <= 0 || r.size == 0 {
		return 0
	}
	n, inner := 0, r.size
	for _, a := range r.axes {
		inner /= a.count
		i := min(offset/a.stride, a.count-1)
		n += i * inner
		offset -= i * a.stride
	}
	return n + min(offset, r.run)
}

// runs cuts packed, which stands for r's bytes from the given one on, into the pieces that are adjacent
// in r. It yields each with its offset.
func (r *region) runs(packed []byte, from int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		inner := axis{count: 1}
		if len(r.axes) > 0 {
			inner = r.axes[len(r.axes)-1]
		}
		for len(packed) > 0 {
			index, skip := from/r.run, from%r.run
			offset := r.start
			for dim, rest := len(r.axes)-1, index; dim >= 0; dim-- {
				offset += rest % r.axes[dim].count * r.axes[dim].stride
				rest /= r.axes[dim].count
			}
			// Runs may be short, so the divisions above are made only once for a row of them.
			for i := index % inner.count; i < inner.count && len(packed) > 0; i++ {
				n := min(r.run-skip, len(packed))
				if !yield(offset+skip, packed[:n]) {
					return
				}
				packed, from, offset, skip = packed[n:], from+n, offset+inner.stride, 0
			}
		}
	}
}

// A segment is the bytes of a file or of memory from some offset on.
type segment struct {
	offset int
	bytes  []byte
}

// pack fills packed with r's bytes from the given one on, which lie in w.
func (r *region) pack(packed []byte, from int, w segment) {
	for offset, piece := range r.runs(packed, from) {
		copy(piece, w.bytes[offset-w.offset:])
	}
}

// unpack is the reverse.
func (r *region) unpack(packed []byte, from int, w segment) {
	for offset, piece := range r.runs(packed, from) {
		copy(w.bytes[offset-w.offset:], piece)
	}
}

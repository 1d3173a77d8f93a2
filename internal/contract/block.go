package contract

import "github.com/gorun/gorun/internal/vec"

// Block is a strided part of an array: runs of Run adjacent bytes, repeated
// along Axes. As a message it is its runs, end to end.
type Block struct {
	Base []byte // starts with the first run and holds the last
	Run  int
	Axes []Axis // innermost first, and at most MaxAxes
}

// MaxAxes lets a block be described and walked without an allocation.
const MaxAxes = 8

// Axis repeats everything inside it Count times, Stride bytes apart.
type Axis struct{ Count, Stride int }

// Len is the number of bytes in the block.
func (b *Block) Len() int {
	n := b.Run
	for _, a := range b.Axes {
		n *= a.Count
	}
	return n
}

// Gather fills dst with the block's bytes from offset on.
func (b *Block) Gather(dst []byte, offset int) {
	var p plane
	if p.set(b, dst) {
		vec.CopyRuns(&p.packed, &p.strided, b.Run, p.count, p.rows)
	} else {
		Copy(Host(dst), Buffer{Len: len(dst), Block: b, Addr: uint64(offset)})
	}
}

// Scatter stores src as the block's bytes from offset on.
func (b *Block) Scatter(src []byte, offset int) {
	var p plane
	if p.set(b, src) {
		vec.CopyRuns(&p.strided, &p.packed, b.Run, p.count, p.rows)
	} else {
		Copy(Buffer{Len: len(src), Block: b, Addr: uint64(offset)}, Host(src))
	}
}

// plane is the whole of a block with one or two axes, as any face of a 3-D array is. Its copy needs no cursors.
type plane struct {
	strided, packed vec.Runs
	count, rows     int
}

// set reports whether b is a plane, and as long as packed.
func (p *plane) set(b *Block, packed []byte) bool {
	switch len(b.Axes) {
	case 1:
		p.rows = 1
	case 2:
		p.rows, p.strided.RowStride = b.Axes[1].Count, b.Axes[1].Stride
	default:
		return false
	}
	p.count, p.strided.Bytes, p.strided.Stride = b.Axes[0].Count, b.Base, b.Axes[0].Stride
	p.packed.Bytes, p.packed.Stride, p.packed.RowStride = packed, b.Run, p.count*b.Run
	return len(packed) > 0 && len(packed) == p.rows*p.count*b.Run
}

// Span returns the least slice that holds a buffer of host memory, or the whole block that it is a part of.
func (b *Buffer) Span() []byte {
	if b.Block != nil {
		return b.Block.Base
	}
	return b.Bytes()
}

// Copy copies src to the start of dst, where it must fit. Each is host memory, plain or
// strided, and they have no byte in common.
func Copy(dst, src Buffer) {
	if src.Len == 0 {
		return
	}
	to, from := startOf(&dst), startOf(&src)
	// Each turn copies as many equal pieces as lie evenly on both sides, which is most often a plane.
	for left := src.Len; left > 0; {
		size := min(to.run-to.done, from.run-from.done, left)
		count := min(to.pieces(size), from.pieces(size))
		if count*size > left {
			count = left / size
		}
		rows := 1
		if count*size < left {
			rows = min(to.rows(size, count), from.rows(size, count), left/(size*count))
		}
		to.next.Bytes, from.next.Bytes = to.base[to.at+to.done:], from.base[from.at+from.done:]
		vec.CopyRuns(&to.next, &from.next, size, count, rows)
		left -= size * count * rows
		if left > 0 {
			to.advance(size, count, rows)
			from.advance(size, count, rows)
		}
	}
}

// cursor is a position in a buffer of host memory. A plain buffer is one run.
type cursor struct {
	base  []byte
	run   int
	axes  []Axis
	index [MaxAxes]int // of the current run, along each axis
	at    int          // where that starts in base
	done  int          // how many of its bytes lie behind
	next  vec.Runs     // as pieces and rows have found them
}

func startOf(b *Buffer) (c cursor) {
	if b.Block == nil {
		c.base, c.run = b.Bytes(), b.Len
		return c
	}
	c.base, c.run, c.axes = b.Block.Base, b.Block.Run, b.Block.Axes
	if b.Addr == 0 {
		return c
	}
	runs := int(b.Addr) / c.run
	c.done = int(b.Addr) % c.run
	for i := 0; i < len(c.axes) && runs > 0; i++ {
		a := c.axes[i]
		c.index[i], runs = runs%a.Count, runs/a.Count
		c.at += c.index[i] * a.Stride
	}
	return c
}

// pieces returns how many evenly spaced pieces of size bytes come next: the runs that are left along
// the innermost axis, or else parts of the current run.
func (c *cursor) pieces(size int) int {
	if size == c.run && len(c.axes) > 0 {
		c.next.Stride = c.axes[0].Stride
		return c.axes[0].Count - c.index[0]
	}
	c.next.Stride = size
	return (c.run - c.done) / size
}

// rows returns how many evenly spaced rows of count such pieces come next.
func (c *cursor) rows(size, count int) int {
	switch {
	case size != c.run:
		c.next.RowStride = size * count
		return (c.run - c.done) / (size * count)
	case len(c.axes) > 1 && count == c.axes[0].Count:
		c.next.RowStride = c.axes[1].Stride
		return c.axes[1].Count - c.index[1]
	}
	return 1
}

// advance passes those rows.
func (c *cursor) advance(size, count, rows int) {
	if size != c.run {
		c.done += size * count * rows
		if c.done < c.run {
			return
		}
		c.done, count = 0, 1
	} else if rows > 1 {
		c.index[1] += rows - 1
		c.at += (rows - 1) * c.axes[1].Stride
	}
	for i, a := range c.axes {
		c.index[i] += count
		c.at += count * a.Stride
		if c.index[i] < a.Count {
			return
		}
		c.index[i], c.at, count = 0, c.at-a.Count*a.Stride, 1
	}
}

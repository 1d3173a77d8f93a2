package contract

// Block is a strided part of an array: runs of Run adjacent bytes, repeated
// along Axes. As a message it is its runs, end to end.
type Block struct {
	Base []byte // starts with the first run and holds the last
	Run  int
	Axes []Axis // innermost first
}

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
func (b *Block) Gather(dst []byte, offset int) { b.walk(dst, offset, false) }

// Scatter stores src as the block's bytes from offset on.
func (b *Block) Scatter(src []byte, offset int) { b.walk(src, offset, true) }

func (b *Block) walk(flat []byte, offset int, store bool) {
	if len(flat) == 0 {
		return
	}
	inner := Axis{Count: 1}
	if len(b.Axes) > 0 {
		inner = b.Axes[0]
	}
	run, skip := offset/b.Run, offset%b.Run
	for len(flat) > 0 {
		at, rest := 0, run
		for _, a := range b.Axes {
			at += rest % a.Count * a.Stride
			rest /= a.Count
		}
		for i := run % inner.Count; i < inner.Count && len(flat) > 0; i++ {
			part := b.Base[at+skip : at+b.Run]
			if store {
				flat = flat[copy(part, flat):]
			} else {
				flat = flat[copy(flat, part):]
			}
			at, run, skip = at+inner.Stride, run+1, 0
		}
	}
}

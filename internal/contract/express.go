package contract

import "github.com/gorun/gorun/internal/vec"

// Express is a Link with short cuts for a Quiet frame that has no flags, and whose header
// has only these fields. Put and Take are called like Send and Poll.
type Express interface {
	// Put is Send. It reports whether the frame was Taken, and otherwise has done nothing.
	Put(peer int, kind uint8, tag int32, context, typ uint64, body []byte) bool

	// Await reports whether a frame has arrived, looking up to this many times more. It is
	// called like Ready.
	Await(spins int) bool

	// Take consumes the next frame if it is this one and its body fits, and returns the
	// body's length. Otherwise it returns -1.
	Take(peer int, kind uint8, tag int32, context, typ uint64, body []byte) int
}

// CopySmall is vec.Copy, without the call for the commonest short message, one word.
func CopySmall(dst, src []byte) {
	if len(src) == 8 {
		*(*[8]byte)(dst) = [8]byte(src)
	} else {
		copyOther(dst, src)
	}
}

// copyOther keeps CopySmall cheap enough to be inlined.
//
//go:noinline
func copyOther(dst, src []byte) { vec.Copy(dst, src) }

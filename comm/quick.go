package comm

import (
	"context"
	"unsafe"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
)

// quick reports whether a message may try one of the engine's short cuts: its arguments
// are plainly good, and name one peer and one tag.
// The caller asks whether ctx has ended, so that this is inlined.
func (c *Comm) quick(ctx context.Context, typ elem.Type, size uintptr, peer, tag int) bool {
	return c != nil && uint(peer) < uint(c.quickPeers) && uint(tag) <= engine.MaxTag && typ != 0 && size != 0 && ctx != nil
}

// The functions below tell whether the arguments of a collective in host memory are plainly good.
// If not, the general path works out what to do, or what to say. Each is small enough to be inlined,
// so the caller asks whether ctx has ended.

// plain checks what all collectives have. unit is the length of one buffer.
func (c *Comm) plain(ctx context.Context, typ elem.Type, unit, root int) bool {
	return c != nil && uint(root) < uint(c.quickPeers) && ctx != nil && typ != 0 && unit != 0
}

func (c *Comm) isRoot(root int) bool { return root == c.group.Rank() }

// ifRoot drops a buffer that only the root uses.
func (c *Comm) ifRoot(root int, buf []byte) []byte {
	if c.isRoot(root) {
		return buf
	}
	return nil
}

// hasParts reports whether long has room for a part such as short for each rank.
func (c *Comm) hasParts(long, short []byte) bool {
	return len(long) == c.quickPeers*len(short) && apart(long, short)
}

// foldsInto reports whether dst can take the reduction of inputs such as src, which is not empty.
func foldsInto(dst, src []byte) bool {
	return len(dst) == len(src) && (&dst[0] == &src[0] || apart(dst, src))
}

func apart(a, b []byte) bool {
	here, there := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return here >= there+uintptr(len(b)) || there >= here+uintptr(len(a))
}

// endPlain is end for a collective that TryBegin has begun.
func (c *Comm) endPlain(verb collective.Verb, err error) error {
	if err == nil {
		return c.group.End(nil)
	}
	return c.end(verb, c.group.Count(), err)
}

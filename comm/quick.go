package comm

import (
	"context"
	"unsafe"

	"github.com/gorun/gorun/coll"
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

// The functions below take a collective in host memory. If its arguments are plainly good they
// begin it, set its unit, and drop the buffer that this rank does not use. If not they report
// false, and the general path works out what to do, or what to say.

func (c *Comm) plain(ctx context.Context, p *coll.Plain) bool {
	return c != nil && uint(p.Root) < uint(c.quickPeers) && ctx != nil && p.Type != 0
}

func (c *Comm) isRoot(p *coll.Plain) bool { return p.Root == c.context.Group().Rank() }

func apart(p *coll.Plain) bool {
	d, s := uintptr(unsafe.Pointer(unsafe.SliceData(p.Dst))), uintptr(unsafe.Pointer(unsafe.SliceData(p.Src)))
	return d >= s+uintptr(len(p.Src)) || s >= d+uintptr(len(p.Dst))
}

// beginBcast takes the buffer as Src.
func (c *Comm) beginBcast(ctx context.Context, p *coll.Plain) bool {
	if p.Unit = len(p.Src); p.Unit == 0 || !c.plain(ctx, p) {
		return false
	}
	if !c.isRoot(p) {
		p.Dst, p.Src = p.Src, nil
	}
	return c.group.TryBegin()
}

func (c *Comm) beginScatter(ctx context.Context, p *coll.Plain) bool {
	if p.Unit = len(p.Dst); p.Unit == 0 || !c.plain(ctx, p) {
		return false
	}
	if !c.isRoot(p) {
		p.Src = nil
	} else if len(p.Src) != c.quickPeers*p.Unit || !apart(p) {
		return false
	}
	return c.group.TryBegin()
}

// beginGather serves Allgather too.
func (c *Comm) beginGather(ctx context.Context, p *coll.Plain) bool {
	if p.Unit = len(p.Src); p.Unit == 0 || !c.plain(ctx, p) {
		return false
	}
	if p.Verb == collective.Gather && !c.isRoot(p) {
		p.Dst = nil
	} else if len(p.Dst) != c.quickPeers*p.Unit || !apart(p) {
		return false
	}
	return c.group.TryBegin()
}

// beginAlltoall is told the elements of Src, and their size.
func (c *Comm) beginAlltoall(ctx context.Context, p *coll.Plain, count int, size uintptr) bool {
	if len(p.Src) == 0 || len(p.Dst) != len(p.Src) || !c.plain(ctx, p) {
		return false
	}
	p.Unit = int(uint32(count)/uint32(c.quickPeers)) * int(size) // a longer division is slow
	return p.Unit*c.quickPeers == len(p.Src) && apart(p) && c.group.TryBegin()
}

// reduces is for a Reduce or an Allreduce, and does not begin it.
func (c *Comm) reduces(ctx context.Context, p *coll.Plain) bool {
	if p.Unit = len(p.Src); p.Unit == 0 || !c.plain(ctx, p) || !p.Type.Kind().Has(p.Op) {
		return false
	}
	if p.Verb == collective.Reduce && !c.isRoot(p) {
		p.Dst = nil
		return true
	}
	return len(p.Dst) == p.Unit && (apart(p) || &p.Dst[0] == &p.Src[0])
}

func (c *Comm) beginReduceScatter(ctx context.Context, p *coll.Plain) bool {
	p.Unit = len(p.Src)
	return p.Unit > 0 && len(p.Dst) <= p.Unit && c.plain(ctx, p) && p.Type.Kind().Has(p.Op) && apart(p) && c.group.TryBegin()
}

// endPlain is end for one of those.
func (c *Comm) endPlain(verb collective.Verb, err error) error {
	if err == nil {
		return c.group.End(nil)
	}
	return c.end(verb, c.group.Count(), err)
}

// setPlain fills in a zero p.
func setPlain[T any](p *coll.Plain, verb collective.Verb, typ elem.Type, dst, src []T, op Op, root int) {
	p.Verb, p.Op, p.Root, p.Type, p.Dst, p.Src = verb, elem.Op(op), root, typ, elem.AsBytes(dst), elem.AsBytes(src)
}

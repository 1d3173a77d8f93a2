package comm

import (
	"context"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
)

// quick reports whether a message may try one of the engine's short cuts: its arguments
// are plainly good, and name one peer and one tag.
// The caller asks whether ctx has ended, so that this is inlined.
func (c *Comm) quick(ctx context.Context, typ elem.Type, size uintptr, peer, tag int) bool {
	return c != nil && uint(peer) < uint(c.quickPeers) && uint(tag) <= engine.MaxTag && typ != 0 && size != 0 && ctx != nil
}

// plain fills in p for a collective in host memory, and reports whether its arguments are
// plainly good. If not, the general path works out what to do, or what to say.
func plain[T any](ctx context.Context, c *Comm, p *coll.Plain, verb collective.Verb, dst, src []T, op Op, root int) bool {
	p.Verb, p.Op, p.Root, p.Type, p.Dst, p.Src = verb, elem.Op(op), root, elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	return c != nil && uint(root) < uint(c.quickPeers) && ctx != nil && p.Type != 0 && len(p.Dst)+len(p.Src) > 0 &&
		(verb != collective.Alltoall || len(src)%c.quickPeers == 0) && c.fits(p)
}

// fits sets p's unit, drops the buffer that this rank does not use, and reports whether the
// rest suit each other.
func (c *Comm) fits(p *coll.Plain) bool {
	n, isRoot := c.quickPeers, p.Root == c.context.Group().Rank()
	dst, src := len(p.Dst), len(p.Src)
	d, s := contract.Host(p.Dst).Address(), contract.Host(p.Src).Address()
	apart := d >= s+uint64(src) || s >= d+uint64(dst)
	p.Unit = src
	switch verb := p.Verb; {
	case verb >= collective.Reduce && !p.Type.Kind().Has(p.Op):
		return false
	case verb == collective.Allreduce || verb == collective.Reduce && isRoot:
		return dst == src && (apart || d == s)
	case verb == collective.Allgather || verb == collective.Gather && isRoot:
		return dst == n*src && apart
	case verb == collective.Alltoall:
		p.Unit /= n
		return dst == src && apart
	case verb == collective.ReduceScatter:
		return dst <= src && apart
	case verb == collective.Scatter && isRoot:
		p.Unit = dst
		return src == n*dst && apart
	case verb == collective.Scatter || verb == collective.Bcast && !isRoot:
		p.Unit, p.Src = dst, nil
	default:
		p.Dst = nil
	}
	return true
}

func (c *Comm) runPlain(ctx context.Context, p *coll.Plain) error {
	seq, err := c.group.Begin()
	if err != nil {
		return c.failure(p.Verb.String(), err)
	}
	return c.end(p.Verb, seq, c.group.Quick(ctx, p))
}

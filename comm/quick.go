package comm

import (
	"context"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
)

// quick reports whether a message may try one of the engine's short cuts: its arguments
// are plainly good, and name one peer and one tag.
func (c *Comm) quick(ctx context.Context, typ elem.Type, size uintptr, peer, tag int) bool {
	return c != nil && uint(peer) < uint(c.quickPeers) && uint(tag) <= engine.MaxTag && typ != 0 && size != 0 &&
		ctx != nil && ctx.Err() == nil
}

// quickAllreduce reports whether an Allreduce's arguments are plainly good.
func (c *Comm) quickAllreduce(ctx context.Context, dst, src []byte, typ elem.Type, op Op) bool {
	if c == nil || c.quickPeers == 0 || ctx == nil || len(dst) != len(src) || !typ.Kind().Has(elem.Op(op)) {
		return false
	}
	d, s, n := contract.Host(dst).Address(), contract.Host(src).Address(), uint64(len(src))
	return d == s || d >= s+n || s >= d+n
}

func (c *Comm) quickCollective(ctx context.Context, verb coll.Verb, dst, src []byte, typ elem.Type, op Op) error {
	seq, err := c.group.Begin()
	if err != nil {
		return c.failure(verb.String(), err)
	}
	return c.end(verb, seq, c.group.Quick(ctx, verb, dst, src, typ, elem.Op(op)))
}

package comm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
)

// begin starts a collective, which the caller ends with end.
func (c *Comm) begin(ctx context.Context, verb collective.Verb) (uint64, error) {
	err := c.check(ctx)
	if err == nil {
		var seq uint64
		if seq, err = c.group.Begin(); err == nil {
			if c.observer != nil {
				c.observer.begin(verb, seq)
			}
			return seq, nil
		}
	}
	return 0, c.failure(verb.String(), err)
}

func (c *Comm) end(verb collective.Verb, seq uint64, err error) error {
	if c.observer != nil {
		c.observer.end(err)
	}
	if err = c.group.End(err); err != nil {
		return c.failure(fmt.Sprintf("%v #%d", verb, seq), err)
	}
	return nil
}

// collective runs a collective of one step.
func (c *Comm) collective(ctx context.Context, call *coll.Call) error {
	if ctx == nil {
		ctx, call.Invalid = context.Background(), errNilContext
	}
	seq, err := c.begin(ctx, call.Verb)
	if err != nil {
		return err
	}
	return c.end(call.Verb, seq, c.group.Step(ctx, call))
}

func (c *Comm) bcast(ctx context.Context, o *operand, root int) error {
	call := coll.Call{
		Verb: collective.Bcast, Shape: collective.Bcast, Unit: o.buffer.Len, Type: o.typ, Root: root,
		Invalid: cmp.Or(o.err, c.checkRank("root", root)),
	}
	if root == c.Rank() {
		call.Src = o.buffer
	} else {
		call.Dst = o.buffer
	}
	return c.collective(ctx, &call)
}

// ignore empties an operand that only the root uses.
func (o *operand) ignore() { *o = operand{typ: o.typ, size: o.size} }

// copyParts is Gather, Scatter, Allgather and Alltoall.
func (c *Comm) copyParts(ctx context.Context, verb collective.Verb, dst, src *operand, root int) error {
	call := c.copying(verb, dst, src, root)
	return c.collective(ctx, &call)
}

func (c *Comm) copying(verb collective.Verb, dst, src *operand, root int) coll.Call {
	size, rank := max(c.Size(), 1), c.Rank()
	long, short, longName, shortName := dst, src, "dst", "src"
	if verb == collective.Scatter {
		long, short, longName, shortName = src, dst, "src", "dst"
	}
	hasLong := rank == root || verb == collective.Allgather || verb == collective.Alltoall
	if !hasLong {
		long.ignore()
	}
	call := coll.Call{Verb: verb, Shape: verb, Dst: dst.buffer, Src: src.buffer, Unit: short.buffer.Len, Type: src.typ, Root: root}
	switch call.Invalid = cmp.Or(dst.err, src.err, c.checkRank("root", root)); {
	case call.Invalid != nil || !hasLong:
	case verb == collective.Alltoall && src.count()%size != 0:
		call.Invalid = fault.Invalid("src has %d elements, which %d ranks cannot share equally", src.count(), size)
	case verb == collective.Alltoall:
		call.Unit /= size
		call.Invalid = checkAlike(dst, src)
	case long.buffer.Len != size*short.buffer.Len:
		call.Invalid = fault.Invalid("%s has %d elements and needs %d: %d ranks times the %d of %s",
			longName, long.count(), size*short.count(), size, short.count(), shortName)
	default:
		call.Invalid = checkApart(dst, src, rank*call.Unit)
	}
	return call
}

// checkAlike checks two operands that must have one length.
func checkAlike(dst, src *operand) error {
	if dst.buffer.Len != src.buffer.Len {
		return fault.Invalid("dst has %d elements and src has %d; they need the same", dst.count(), src.count())
	}
	return checkApart(dst, src, 0)
}

// reduce is any reduction.
func (c *Comm) reduce(ctx context.Context, verb collective.Verb, dst, src *operand, op Op, root int) error {
	call := c.reduction(verb, dst, src, op, root)
	return c.collective(ctx, &call)
}

func (c *Comm) reduction(verb collective.Verb, dst, src *operand, op Op, root int) coll.Call {
	hasDst := verb != collective.Reduce || root == c.Rank()
	if !hasDst {
		dst.ignore()
	}
	call := coll.Call{Verb: verb, Shape: verb, Dst: dst.buffer, Src: src.buffer, Unit: src.buffer.Len, Type: src.typ, Op: elem.Op(op), Root: root}
	switch call.Invalid = cmp.Or(dst.err, src.err, checkOp(src, op), c.checkRank("root", root)); {
	case call.Invalid != nil || !hasDst:
	case verb != collective.ReduceScatter:
		call.Invalid = checkAlike(dst, src)
	case dst.buffer.Len > src.buffer.Len:
		call.Invalid = fault.Invalid("dst has %d elements, and src only %d", dst.count(), src.count())
	case contract.Overlap(&dst.buffer, &src.buffer):
		// Which part is this rank's own shows only when all have told their lengths.
		offset := int(dst.buffer.Address() - src.buffer.Address())
		call.Inside, call.Invalid = offset+1, checkApart(dst, src, min(max(offset, 0), src.buffer.Len-dst.buffer.Len))
	}
	return call
}

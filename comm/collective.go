package comm

import (
	"context"
	"unsafe"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
)

// Barrier returns when every rank has called it (MPI_Barrier).
func Barrier(ctx context.Context, c *Comm) error {
	if c != nil && c.quickPeers > 0 && ctx != nil && ctx.Err() == nil && c.group.TryBegin() {
		if c.group.BriefBarrier() {
			return nil
		}
		return c.endPlain(collective.Barrier, c.group.Barrier(ctx, &coll.Plain{Verb: collective.Barrier}))
	}
	return c.collective(ctx, &coll.Call{Verb: collective.Barrier, Shape: collective.Barrier})
}

// Bcast copies the root's buf to that of every other rank (MPI_Bcast).
func Bcast[T any](ctx context.Context, c *Comm, buf []T, root int) error {
	if typ, b := elem.Of[T](), elem.AsBytes(buf); c.plain(ctx, typ, len(b), root) && ctx.Err() == nil && c.group.TryBegin() {
		if c.group.BriefBcast(b, typ, root) {
			return nil
		}
		var p coll.Plain
		if c.isRoot(root) {
			p.Set(collective.Bcast, 0, root, typ, len(b), nil, b)
		} else {
			p.Set(collective.Bcast, 0, root, typ, len(b), b, nil)
		}
		return c.endPlain(p.Verb, c.group.Spread(ctx, &p))
	}
	o := host(buf)
	return c.bcast(ctx, &o, root)
}

// Gather puts each rank's src, in rank order, into the root's dst, which is Size times as
// long (MPI_Gather).
func Gather[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	typ, to, from := elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	if c.plain(ctx, typ, len(from), root) && (!c.isRoot(root) || c.hasParts(to, from)) && ctx.Err() == nil && c.group.TryBegin() {
		var p coll.Plain
		p.Set(collective.Gather, 0, root, typ, len(from), c.ifRoot(root, to), from)
		return c.endPlain(p.Verb, c.group.Join(ctx, &p))
	}
	d, s := host(dst), host(src)
	return c.copyParts(ctx, collective.Gather, &d, &s, root)
}

// Scatter gives each rank's dst its part of the root's src, which is Size times as long
// (MPI_Scatter).
func Scatter[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	typ, to, from := elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	if c.plain(ctx, typ, len(to), root) && (!c.isRoot(root) || c.hasParts(from, to)) && ctx.Err() == nil && c.group.TryBegin() {
		var p coll.Plain
		p.Set(collective.Scatter, 0, root, typ, len(to), to, c.ifRoot(root, from))
		return c.endPlain(p.Verb, c.group.Spread(ctx, &p))
	}
	d, s := host(dst), host(src)
	return c.copyParts(ctx, collective.Scatter, &d, &s, root)
}

// Allgather puts each rank's src, in rank order, into every rank's dst, which is Size times
// as long (MPI_Allgather).
func Allgather[T any](ctx context.Context, c *Comm, dst, src []T) error {
	typ, to, from := elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	if c.plain(ctx, typ, len(from), 0) && c.hasParts(to, from) && ctx.Err() == nil && c.group.TryBegin() {
		if c.group.BriefJoin(collective.Allgather, to, from, typ, len(from)) {
			return nil
		}
		var p coll.Plain
		p.Set(collective.Allgather, 0, 0, typ, len(from), to, from)
		return c.endPlain(p.Verb, c.group.Join(ctx, &p))
	}
	d, s := host(dst), host(src)
	return c.copyParts(ctx, collective.Allgather, &d, &s, 0)
}

// Alltoall cuts src and dst into Size parts each, and copies part j of rank i's src to part i
// of rank j's dst (MPI_Alltoall).
func Alltoall[T any](ctx context.Context, c *Comm, dst, src []T) error {
	typ, to, from := elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	if c.plain(ctx, typ, len(from), 0) && len(to) == len(from) && apart(to, from) {
		unit := int(uint32(len(src))/uint32(c.quickPeers)) * int(unsafe.Sizeof(src[0])) // a longer division is slow
		if unit*c.quickPeers == len(from) && ctx.Err() == nil && c.group.TryBegin() {
			if c.group.BriefJoin(collective.Alltoall, to, from, typ, unit) {
				return nil
			}
			var p coll.Plain
			p.Set(collective.Alltoall, 0, 0, typ, unit, to, from)
			return c.endPlain(p.Verb, c.group.Join(ctx, &p))
		}
	}
	d, s := host(dst), host(src)
	return c.copyParts(ctx, collective.Alltoall, &d, &s, 0)
}

// Reduce combines every rank's src with op, element by element, into the root's dst
// (MPI_Reduce).
func Reduce[T Number](ctx context.Context, c *Comm, dst, src []T, op Op, root int) error {
	typ, to, from := elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	if c.plain(ctx, typ, len(from), root) && typ.Kind().Has(elem.Op(op)) && (!c.isRoot(root) || foldsInto(to, from)) &&
		ctx.Err() == nil && c.group.TryBegin() {
		to = c.ifRoot(root, to)
		if c.group.BriefFold(collective.Reduce, to, from, typ, elem.Op(op), root) {
			return nil
		}
		var p coll.Plain
		p.Set(collective.Reduce, elem.Op(op), root, typ, len(from), to, from)
		return c.endPlain(p.Verb, c.group.Fold(ctx, &p))
	}
	d, s := host(dst), host(src)
	return c.reduce(ctx, collective.Reduce, &d, &s, op, root)
}

// Allreduce combines every rank's src with op, element by element, into every rank's dst
// (MPI_Allreduce). All ranks get the same bits.
func Allreduce[T Number](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	typ, to, from := elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	if c.plain(ctx, typ, len(from), 0) && typ.Kind().Has(elem.Op(op)) && foldsInto(to, from) && ctx.Err() == nil && c.group.TryBegin() {
		if c.group.BriefFold(collective.Allreduce, to, from, typ, elem.Op(op), 0) {
			return nil
		}
		var p coll.Plain
		p.Set(collective.Allreduce, elem.Op(op), 0, typ, len(from), to, from)
		return c.endPlain(p.Verb, c.group.Fold(ctx, &p))
	}
	d, s := host(dst), host(src)
	return c.reduce(ctx, collective.Allreduce, &d, &s, op, 0)
}

// AllreduceOne is [Allreduce] of a single value.
func AllreduceOne[T Number](ctx context.Context, c *Comm, x T, op Op) (T, error) {
	var result [1]T
	if typ := elem.Of[T](); c.plain(ctx, typ, 1, 0) && typ.Kind().Has(elem.Op(op)) && ctx.Err() == nil && c.group.TryBegin() {
		to, from := c.group.Words()
		to, from = to[:unsafe.Sizeof(x)], from[:unsafe.Sizeof(x)]
		elem.FromBytes[T](from)[0] = x
		if c.group.BriefFold(collective.Allreduce, elem.AsBytes(result[:]), from, typ, elem.Op(op), 0) {
			return result[0], nil
		}
		var p coll.Plain
		p.Set(collective.Allreduce, elem.Op(op), 0, typ, len(from), to, from)
		err := c.group.Fold(ctx, &p)
		if err == nil {
			result[0] = elem.FromBytes[T](to)[0]
		}
		return result[0], c.endPlain(p.Verb, err)
	}
	seq, err := c.begin(ctx, collective.Allreduce)
	if err == nil {
		result[0], err = stepOne(ctx, c, collective.Allreduce, x, op, nil)
		err = c.end(collective.Allreduce, seq, err)
	}
	return result[0], err
}

// ReduceScatter combines every rank's src with op, and gives each rank's dst the next
// len(dst) elements of the result (MPI_Reduce_scatter). The ranks' dst may differ in length,
// and together are as long as src.
func ReduceScatter[T Number](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	typ, to, from := elem.Of[T](), elem.AsBytes(dst), elem.AsBytes(src)
	if c.plain(ctx, typ, len(from), 0) && typ.Kind().Has(elem.Op(op)) && len(to) <= len(from) && apart(to, from) &&
		ctx.Err() == nil && c.group.TryBegin() {
		var p coll.Plain
		p.Set(collective.ReduceScatter, elem.Op(op), 0, typ, len(from), to, from)
		return c.endPlain(p.Verb, c.group.FoldParts(ctx, &p))
	}
	d, s := host(dst), host(src)
	return c.reduce(ctx, collective.ReduceScatter, &d, &s, op, 0)
}

// Scan combines the src of ranks 0 to this one with op, element by element, into dst
// (MPI_Scan).
func Scan[T Number](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	d, s := host(dst), host(src)
	return c.reduce(ctx, collective.Scan, &d, &s, op, 0)
}

// Exscan is [Scan] without this rank's own src (MPI_Exscan). On rank 0 it leaves dst as it
// is.
func Exscan[T Number](ctx context.Context, c *Comm, dst, src []T, op Op) error {
	d, s := host(dst), host(src)
	return c.reduce(ctx, collective.Exscan, &d, &s, op, 0)
}

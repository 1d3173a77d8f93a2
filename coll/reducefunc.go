package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/spare"
)

// ReduceFunc is an Allreduce in host memory with the caller's function, between Begin and End. An element has
// size bytes. The function need not be associative, so whoever works on an element has every rank's input for it.
// The reductions of one host do that anyway, but know nothing of elements that cross cache lines.
func (g *Group) ReduceFunc(ctx context.Context, call *collective.Call, size int, f collective.Folder) error {
	n, dst, src := len(g.all.Ranks), call.Dst.Bytes(), call.Src.Bytes()
	if g.host == &g.all && cacheLine%max(size, 1) == 0 {
		call.Pattern, call.Combine = collective.Allreduce, f
		return g.Step(ctx, call)
	}

	if call.Invalid == nil && (len(src)*(n-1) <= g.Table.SmallReduction || len(src) == size) {
		inputs := spare.Borrow(n * len(src))
		defer spare.Return(inputs)
		call.Pattern, call.Dst = collective.Allgather, contract.Host(*inputs)
		err := g.Step(ctx, call)
		if err == nil {
			foldInOrder(dst, *inputs, f)
		}
		return err
	}

	call.Pattern, call.Dst, call.Src = collective.Barrier, contract.Buffer{}, contract.Buffer{} // compares the lengths
	err := g.Step(ctx, call)
	longest := max(min(g.Table.Segment, g.Table.Batch/n)/size, 1)
	for len(src) > 0 && err == nil {
		chunk := min(longest, (len(src)/size+n-1)/n) * size
		length := min(n*chunk, len(src))
		err = g.reduceChunks(ctx, call, dst[:length], src[:length], chunk, f)
		dst, src = dst[length:], src[length:]
	}
	return err
}

// foldInOrder folds inputs as long as acc, which lie end to end, into acc.
func foldInOrder(acc, inputs []byte, f collective.Folder) {
	for at := copy(acc, inputs); at < len(inputs); at += len(acc) {
		f.Fold(acc, inputs[at:][:len(acc)])
	}
}

// reduceChunks has each rank fold a chunk, and hand it to all.
func (g *Group) reduceChunks(ctx context.Context, of *collective.Call, dst, src []byte, chunk int, f collective.Folder) error {
	own := collective.Segment(dst, g.all.Self*chunk, chunk)
	inputs := spare.Borrow(len(g.all.Ranks) * len(own))
	defer spare.Return(inputs)
	defer g.all.forgetVector()
	v := g.all.emptyVector()
	for rank := range g.all.Ranks {
		v.Dst[rank], v.Src[rank] = contract.Host((*inputs)[rank*len(own):][:len(own)]), contract.Host(collective.Segment(src, rank*chunk, chunk))
	}
	if err := g.Step(ctx, &collective.Call{Name: of.Name, Pattern: collective.Alltoall, Type: of.Type, Vector: v}); err != nil {
		return err
	}
	foldInOrder(own, *inputs, f)
	for rank := range g.all.Ranks {
		v.Dst[rank], v.Src[rank] = contract.Host(collective.Segment(dst, rank*chunk, chunk)), contract.Host(own)
	}
	return g.Step(ctx, &collective.Call{Name: of.Name, Pattern: collective.Allgather, Type: of.Type, Vector: v})
}

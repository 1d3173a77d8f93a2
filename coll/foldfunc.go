package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/spare"
)

// FoldFunc is an Allreduce in host memory with the caller's function, between Begin and
// End. fold stores in each element of acc the function of it and that of next; an element
// has size bytes. The function need not be associative, so no partial results are
// combined: whoever works on an element has every rank's input for it.
func (g *Group) FoldFunc(ctx context.Context, call *Call, size int, fold func(acc, next []byte)) error {
	if call.Invalid != nil {
		return g.Step(ctx, call)
	}
	n, dst, src := len(g.layout.all), call.Dst.Bytes(), call.Src.Bytes()
	if g.Load != nil {
		g.Load.note(call)
	}
	f := folding{g, call.Verb, call.Type}
	if call.Unit*(n-1) <= g.Table.whole || call.Unit == size {
		return f.whole(ctx, dst, src, fold)
	}
	if err := g.sign(ctx, call.Verb, call.Unit, call.Type); err != nil {
		return err
	}
	longest := max(min(g.Table.piece, g.Table.batch/n)/size, 1)
	for len(src) > 0 {
		share := min(longest, (len(src)/size+n-1)/n) * size
		length := min(n*share, len(src))
		if err := f.shares(ctx, dst[:length], src[:length], share, fold); err != nil {
			return err
		}
		dst, src = dst[length:], src[length:]
	}
	return nil
}

type folding struct {
	*Group
	verb collective.Verb
	typ  elem.Type
}

func (f folding) step(ctx context.Context, shape collective.Verb, dst, src []byte, unit int) error {
	return f.Step(ctx, &Call{Verb: f.verb, Shape: shape, Dst: contract.Host(dst), Src: contract.Host(src), Unit: unit, Type: f.typ})
}

// inOrder folds the ranks' inputs, which are stride apart, into acc.
func (f folding) inOrder(acc, inputs []byte, stride int, fold func(acc, next []byte)) {
	copy(acc, inputs)
	for rank := 1; rank < len(f.layout.all); rank++ {
		fold(acc, inputs[rank*stride:][:len(acc)])
	}
}

// whole has each rank fold everything.
func (f folding) whole(ctx context.Context, dst, src []byte, fold func(acc, next []byte)) error {
	if len(f.layout.all) == 1 {
		return f.step(ctx, collective.Allgather, dst, src, len(src))
	}
	inputs := spare.Borrow(len(f.layout.all) * len(src))
	defer spare.Return(inputs)
	err := f.step(ctx, collective.Allgather, *inputs, src, len(src))
	if err == nil {
		f.inOrder(dst, *inputs, len(src), fold)
	}
	return err
}

// shares has each rank fold a share, and hand it to all. The last shares may reach beyond
// the input; the function never sees that padding.
func (f folding) shares(ctx context.Context, dst, src []byte, share int, fold func(acc, next []byte)) error {
	all, lo := len(f.layout.all)*share, f.everyone.self*share
	inputs, results := spare.Borrow(all), dst
	defer spare.Return(inputs)
	if len(src) < all {
		padded := spare.Borrow(all)
		defer spare.Return(padded)
		clear((*padded)[copy(*padded, src):])
		src, results = *padded, *padded
	}
	if err := f.step(ctx, collective.Alltoall, *inputs, src, share); err != nil {
		return err
	}
	if hi := min(lo+share, len(dst)); lo < hi {
		f.inOrder(results[lo:hi], *inputs, share, fold)
	}
	err := f.step(ctx, collective.Allgather, results, results[lo:lo+share], share)
	if err == nil {
		place(dst, results[:len(dst)])
	}
	return err
}

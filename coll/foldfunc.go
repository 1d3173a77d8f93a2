package coll

import (
	"context"

	"github.com/gorun/gorun/internal/contract"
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
	f := folding{g, call, fold}
	if call.Unit*(n-1) <= g.Table.whole || call.Unit == size {
		return f.whole(ctx, dst, src)
	}
	if err := g.sign(ctx, call.Verb, call.Unit, call.Type); err != nil {
		return err
	}
	longest := max(min(g.Table.piece, g.Table.batch/n)/size, 1)
	for len(src) > 0 {
		share := min(longest, (len(src)/size+n-1)/n) * size
		length := min(n*share, len(src))
		if err := f.shares(ctx, dst[:length], src[:length], share); err != nil {
			return err
		}
		dst, src = dst[length:], src[length:]
	}
	return nil
}

type folding struct {
	*Group
	call *Call
	with func(acc, next []byte)
}

func (f folding) step(ctx context.Context, shape Verb, dst, src []byte, unit int) error {
	return f.Step(ctx, &Call{Verb: f.call.Verb, Shape: shape, Dst: contract.Host(dst), Src: contract.Host(src), Unit: unit, Type: f.call.Type})
}

// inOrder folds the ranks' inputs, which are stride apart, into acc.
func (f folding) inOrder(acc, inputs []byte, stride int) {
	copy(acc, inputs)
	for rank := 1; rank < len(f.layout.all); rank++ {
		f.with(acc, inputs[rank*stride:][:len(acc)])
	}
}

// whole has each rank fold everything.
func (f folding) whole(ctx context.Context, dst, src []byte) error {
	if len(f.layout.all) == 1 {
		return f.step(ctx, Allgather, dst, src, len(src))
	}
	inputs := borrow(len(f.layout.all) * len(src))
	defer giveBack(inputs)
	err := f.step(ctx, Allgather, *inputs, src, len(src))
	if err == nil {
		f.inOrder(dst, *inputs, len(src))
	}
	return err
}

// shares has each rank fold a share, and hand it to all. The last shares may reach beyond
// the input; the function never sees that padding.
func (f folding) shares(ctx context.Context, dst, src []byte, share int) error {
	all, lo := len(f.layout.all)*share, f.everyone.self*share
	inputs, results := borrow(all), dst
	defer giveBack(inputs)
	if len(src) < all {
		padded := borrow(all)
		defer giveBack(padded)
		clear((*padded)[copy(*padded, src):])
		src, results = *padded, *padded
	}
	if err := f.step(ctx, Alltoall, *inputs, src, share); err != nil {
		return err
	}
	if hi := min(lo+share, len(dst)); lo < hi {
		f.inOrder(results[lo:hi], *inputs, share)
	}
	err := f.step(ctx, Allgather, results, results[lo:lo+share], share)
	if err == nil {
		place(dst, results[:len(dst)])
	}
	return err
}

package coll

import (
	"context"

	"github.com/gorun/gorun/internal/spare"
)

// relays reports whether parts of this length are relayed, to save messages and
// connections.
func (p party) relays(unit int) bool { return unit <= p.Table.relayed && len(p.ranks) > p.Table.direct }

// subtree borrows room for the parts of the members that this one heads, and returns
// its number in the tree and a way to find a subtree's parts.
func (p party) subtree(call *Call) (i int, room *[]byte) {
	n := len(p.ranks)
	i = p.fromRoot(call.Root)
	return i, spare.Borrow(min(span(i, n), n-i) * call.Unit)
}

func (p party) partOf(room []byte, unit, head, i int) []byte {
	n := len(p.ranks)
	return room[(i-head)*unit : (min(i+span(i, n), n)-head)*unit]
}

func (p party) gather(ctx context.Context, call *Call) error {
	dst, src, unit := call.Dst.Bytes(), call.Src.Bytes(), call.Unit
	if p.relays(unit) {
		head, room := p.subtree(call)
		defer spare.Return(room)
		copy(*room, src)
		err := p.ascend(ctx, head, func(i int) []byte { return p.partOf(*room, unit, head, i) })
		if err == nil && head == 0 {
			copy(dst, (*room)[copy(dst[p.self*unit:], *room):])
		}
		return err
	}
	if p.self != call.Root {
		p.send(call.Root, src)
		return p.exchange(ctx)
	}
	place(dst[p.self*unit:], src)
	for step := 1; step < len(p.ranks); step++ {
		p.receive(p.at(step), dst[p.at(step)*unit:][:unit])
	}
	return p.exchange(ctx)
}

func (p party) scatter(ctx context.Context, call *Call) error {
	dst, src, unit := call.Dst.Bytes(), call.Src.Bytes(), call.Unit
	if p.relays(unit) {
		head, room := p.subtree(call)
		defer spare.Return(room)
		if head == 0 {
			copy((*room)[copy(*room, src[p.self*unit:]):], src)
		}
		err := p.descend(ctx, head, func(i int) []byte { return p.partOf(*room, unit, head, i) })
		if err == nil {
			copy(dst, *room)
		}
		return err
	}
	if p.self != call.Root {
		p.receive(call.Root, dst)
		return p.exchange(ctx)
	}
	place(dst, src[p.self*unit:][:unit])
	for step := 1; step < len(p.ranks); step++ {
		p.send(p.at(step), src[p.at(step)*unit:][:unit])
	}
	return p.exchange(ctx)
}

package coll

import (
	"context"
	"math/bits"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/spare"
)

// tree is the fixed order in which hosts are combined. If their number is no power of
// two, the first ones pair up, and the first of each pair stands for both. Those that
// stand then combine with the neighbour at distance 1, 2, 4 and so on. Every op is
// commutative, so it does not matter which of two partners does the combining.
type tree struct {
	party
	nodes, pairs int
	node         int // this member's, or -1 if its partner stands for it
}

func (p party) tree() tree {
	n := len(p.ranks)
	t := tree{party: p, nodes: 1 << (bits.Len(uint(n)) - 1)}
	t.pairs = n - t.nodes
	if t.node = t.nodeOf(p.self); t.member(t.node) != p.self {
		t.node = -1
	}
	return t
}

func (t tree) nodeOf(member int) int {
	if member < 2*t.pairs {
		return member / 2
	}
	return member - t.pairs
}

func (t tree) member(node int) int { return node + min(node, t.pairs) }

// paired reports whether this member stands for the next one too.
func (t tree) paired() bool { return t.node >= 0 && t.node < t.pairs }

// swapAll leaves every member with the combination of all their values. value returns
// this member's as it stands, and absorb adds the one that has arrived in inbox.
func (t tree) swapAll(ctx context.Context, value func() []byte, inbox []byte, absorb func(earlier bool)) (final bool, err error) {
	if t.node < 0 {
		t.send(t.self-1, value())
		t.receive(t.self-1, inbox)
		return true, t.exchange(ctx)
	}
	if t.paired() {
		t.receive(t.self+1, inbox)
		if err := t.exchange(ctx); err != nil {
			return false, err
		}
		absorb(false)
	}
	for distance := 1; distance < t.nodes; distance *= 2 {
		t.send(t.member(t.node^distance), value())
		t.receive(t.member(t.node^distance), inbox)
		if err := t.exchange(ctx); err != nil {
			return false, err
		}
		absorb(t.node&distance != 0)
	}
	if t.paired() {
		t.send(t.self+1, value())
	}
	return false, t.exchange(ctx)
}

// reduceByTree is an Allreduce or a Reduce in the tree's order.
func (p party) reduceByTree(ctx context.Context, call *Call) error {
	sum, src := call.Dst.Bytes(), call.Src.Bytes()
	if !call.receives(p.self) {
		room := spare.Borrow(call.Unit)
		defer spare.Return(room)
		sum = *room
	}
	t := p.tree()
	if call.Unit >= p.Table.halving {
		if err := t.halve(ctx, call, sum, src); err != nil {
			return err
		}
		return t.retrace(ctx, call, sum)
	}
	inbox := spare.Borrow(call.Unit)
	defer spare.Return(inbox)
	final, err := t.swapAll(ctx, func() []byte { return src }, *inbox, func(bool) {
		p.combine(call, sum, src, *inbox)
		src = sum
	})
	if final && err == nil {
		copy(sum, *inbox)
	}
	return err
}

// half returns the bounds of what a node is left with after the round at a distance.
func half(length, node, distance int) (lo, hi int) {
	hi = length
	for d := 1; d <= distance; d *= 2 {
		_, first := share(hi-lo, 2, 0)
		if node&d == 0 {
			hi = lo + first
		} else {
			lo += first
		}
	}
	return lo, hi
}

// halve has partners swap halves and combine the half they keep, as it lands. Each node is
// left with its last half of the result, in sum.
func (t tree) halve(ctx context.Context, call *Call, sum, src []byte) error {
	if t.node < 0 {
		t.sendOperand(call, t.self-1, src)
		return t.exchange(ctx)
	}
	if t.paired() {
		t.receiveOperand(call, t.self+1, sum, src)
		if err := t.exchange(ctx); err != nil {
			return err
		}
		src = sum
	}
	for distance := 1; distance < t.nodes; distance *= 2 {
		other := t.node ^ distance
		t.sendOperand(call, t.member(other), halfOf(src, other, distance))
		t.receiveOperand(call, t.member(other), halfOf(sum, t.node, distance), halfOf(src, t.node, distance))
		if err := t.exchange(ctx); err != nil {
			return err
		}
		src = sum
	}
	return nil
}

func halfOf(all []byte, node, distance int) []byte {
	lo, hi := half(len(all), node, distance)
	return all[lo:hi]
}

// retrace brings the results of halve back along its steps, to all or to the root. The two
// together are Rabenseifner's algorithm.
func (t tree) retrace(ctx context.Context, call *Call, sum []byte) error {
	if t.node < 0 {
		if call.receives(t.self) {
			t.receive(t.self-1, sum)
		}
		return t.exchange(ctx)
	}
	for distance := t.nodes / 2; distance > 0; distance /= 2 {
		other := t.node ^ distance
		toward := call.Shape == collective.Allreduce || (t.node^t.nodeOf(call.Root))&distance == 0
		if toward {
			t.receive(t.member(other), halfOf(sum, other, distance))
		}
		if !toward || call.Shape == collective.Allreduce {
			t.send(t.member(other), halfOf(sum, t.node, distance))
		}
		if err := t.exchange(ctx); err != nil || !toward {
			return err
		}
	}
	if t.paired() && call.receives(t.self+1) {
		t.send(t.self+1, sum)
	}
	return t.exchange(ctx)
}

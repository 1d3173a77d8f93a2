package p2p

import (
	"context"
	"iter"
	"math/bits"

	"github.com/gorun/gorun/internal/collective"
)

// tree is the fixed order in which hosts are combined. If their number is no power of
// two, the first ones pair up, and the first of each pair stands for both. Those that
// stand then combine with the neighbour at distance 1, 2, 4 and so on. Every op is
// commutative, so it does not matter which of two partners does the combining.
type tree struct {
	*Group
	nodes, pairs int
	node         int // this member's, or -1 if its partner stands for it
}

func (g *Group) tree() tree {
	n := len(g.Ranks)
	t := tree{Group: g, nodes: 1 << (bits.Len(uint(n)) - 1)}
	t.pairs = n - t.nodes
	t.node = t.nodeOf(g.Self)
	if t.member(t.node) != g.Self {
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

// Merge returns the combination of all members' values, by recursive doubling in the tree's order. merge
// combines this member's so far with that of earlier or later members, and may change either.
// The result may lie in g's own memory, until g's next call.
//
// If wait is false it never blocks. The caller calls it again until it is over, with merge's latest result as value.
func (g *Group) Merge(ctx context.Context, wait bool, value []byte, merge func(ours, theirs []byte, earlier bool) []byte) (result []byte, over bool, err error) {
	t := g.tree()
	if !g.merging {
		g.merging, g.distance = true, 0
		t.addRound(value)
	}
	for {
		over, err = g.exchange(ctx, wait)
		switch {
		case !over:
			return nil, false, nil
		case t.node < 0:
			value, g.distance = g.inbox, t.nodes
		case err == nil && g.distance < t.nodes && (g.distance > 0 || t.paired()):
			value = merge(value, g.inbox, t.node&g.distance != 0)
		}
		if err != nil || g.distance == t.nodes {
			g.merging = false
			return value, true, err
		}
		g.distance = max(2*g.distance, 1)
		t.addRound(value)
	}
}

// addRound adds the messages of a merge's round. The first, at distance 0, and the last are within the pairs.
func (t tree) addRound(value []byte) {
	switch {
	case t.node < 0:
		t.sendAny(t.Self-1, value)
		t.receiveAny(t.Self - 1)
	case t.distance > 0 && t.distance < t.nodes:
		t.sendAny(t.member(t.node^t.distance), value)
		t.receiveAny(t.member(t.node ^ t.distance))
	case t.paired() && t.distance == 0:
		t.receiveAny(t.Self + 1)
	case t.paired():
		t.sendAny(t.Self+1, value)
	}
}

// Everyone stands for the root of a reduction whose result all members get.
const Everyone = -1

// ReduceByTree reduces the members' src in the tree's order, with a call's op. The result is in the
// root's sum, and the others work in theirs. With halving this is Rabenseifner's algorithm, which
// takes twice the rounds of recursive doubling, for bytes that do not grow with the members.
func (g *Group) ReduceByTree(ctx context.Context, call *collective.Call, sum, src []byte, root int, halving bool) error {
	if halving {
		if err := g.Halve(ctx, call, sum, src); err != nil {
			return err
		}
		return g.tree().retrace(ctx, sum, root)
	}
	if len(src) == 0 {
		return nil
	}
	result, _, err := g.Merge(ctx, true, src, func(ours, theirs []byte, _ bool) []byte {
		call.Reduce(sum, ours, theirs)
		return sum
	})
	if err == nil {
		copy(sum, result)
	}
	return err
}

// Halve has partners swap halves and reduce the half that they keep, as it lands. Each is left with
// the part of the result that Halves tells, in sum.
func (g *Group) Halve(ctx context.Context, call *collective.Call, sum, src []byte) error {
	t := g.tree()
	if t.node < 0 {
		g.sendOperand(call, g.Self-1, src)
		return g.Exchange(ctx)
	}
	if t.paired() {
		g.receiveOperand(call, g.Self+1, sum, src)
		if err := g.Exchange(ctx); err != nil {
			return err
		}
		src = sum
	}
	for distance := 1; distance < t.nodes; distance *= 2 {
		other := t.node ^ distance
		g.sendOperand(call, t.member(other), halfOf(src, other, distance))
		g.receiveOperand(call, t.member(other), halfOf(sum, t.node, distance), halfOf(src, t.node, distance))
		if err := g.Exchange(ctx); err != nil {
			return err
		}
		src = sum
	}
	return nil
}

// Halves yields each of n members that Halve leaves with a part of length bytes, and that part's bounds.
func Halves(length, n int) iter.Seq2[int, [2]int] {
	return func(yield func(int, [2]int) bool) {
		t := tree{nodes: 1 << (bits.Len(uint(n)) - 1)}
		t.pairs = n - t.nodes
		for node := range t.nodes {
			lo, hi := half(length, node, t.nodes/2)
			if lo < hi && !yield(t.member(node), [2]int{lo, hi}) {
				return
			}
		}
	}
}

// half returns the bounds of what a node is left with after the round at a distance.
func half(length, node, distance int) (lo, hi int) {
	hi = length
	for d := 1; d <= distance; d *= 2 {
		_, first := collective.Cut(hi-lo, 2, 0)
		if node&d == 0 {
			hi = lo + first
		} else {
			lo += first
		}
	}
	return lo, hi
}

func halfOf(all []byte, node, distance int) []byte {
	lo, hi := half(len(all), node, distance)
	return all[lo:hi]
}

// retrace brings the results of Halve back along its steps.
func (t tree) retrace(ctx context.Context, sum []byte, root int) error {
	if t.node < 0 {
		if root == Everyone || root == t.Self {
			t.Receive(t.Self-1, sum)
		}
		return t.Exchange(ctx)
	}
	for distance := t.nodes / 2; distance > 0; distance /= 2 {
		other := t.node ^ distance
		goesOn := root == Everyone || (t.node^t.nodeOf(root))&distance == 0
		if goesOn {
			t.Receive(t.member(other), halfOf(sum, other, distance))
		}
		if !goesOn || root == Everyone {
			t.Send(t.member(other), halfOf(sum, t.node, distance))
		}
		if err := t.Exchange(ctx); err != nil || !goesOn {
			return err
		}
	}
	if t.paired() && (root == Everyone || root == t.Self+1) {
		t.Send(t.Self+1, sum)
	}
	return t.Exchange(ctx)
}

package coll

import (
	"context"
	"math/bits"
)

// A binomial tree numbers the members from its root. Member i heads those from i up to
// i+span(i), and hangs from i−span(i).

func span(i, n int) int {
	if i == 0 {
		return 1 << bits.Len(uint(n-1))
	}
	return i & -i
}

// fromRoot returns this member's number in the tree of root.
func (p party) fromRoot(root int) int { return p.at(-root) }

// bcast copies the root's buf to every member.
func (p party) bcast(ctx context.Context, buf []byte, root int) error {
	n, i := len(p.ranks), p.fromRoot(root)
	if len(buf) >= p.Table.halving && n > 2 {
		// Scatter, then allgather: no member sends more than twice the buffer.
		start := func(i int) int {
			lo, _ := share(len(buf), n, min(i, n))
			return lo
		}
		if err := p.descend(ctx, i, func(i int) []byte { return buf[start(i):start(i+span(i, n))] }); err != nil {
			return err
		}
		return p.allgatherFrom(ctx, buf, root, start)
	}
	if i > 0 {
		p.receive(p.at(-span(i, n)), buf)
		if err := p.exchange(ctx); err != nil {
			return err
		}
	}
	fanout := p.context.Engine().Fanout()
	for step := span(i, n) / 2; step > 0; step /= 2 {
		if i+step < n {
			p.send(p.at(step), buf)
			p.scratch.sends[len(p.scratch.sends)-1].Fanout = fanout
		}
	}
	return p.exchange(ctx)
}

// descend passes each subtree's part down the tree, in which this member is number i.
func (p party) descend(ctx context.Context, i int, part func(i int) []byte) error {
	n := len(p.ranks)
	if i > 0 {
		p.receive(p.at(-span(i, n)), part(i))
		if err := p.exchange(ctx); err != nil {
			return err
		}
	}
	for step := span(i, n) / 2; step > 0; step /= 2 {
		if i+step < n {
			p.send(p.at(step), part(i+step))
		}
	}
	return p.exchange(ctx)
}

// ascend is descend in reverse.
func (p party) ascend(ctx context.Context, i int, part func(i int) []byte) error {
	n := len(p.ranks)
	for step := 1; step < span(i, n) && i+step < n; step *= 2 {
		p.receive(p.at(step), part(i+step))
	}
	if err := p.exchange(ctx); err != nil || i == 0 {
		return err
	}
	p.send(p.at(-span(i, n)), part(i))
	return p.exchange(ctx)
}

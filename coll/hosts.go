package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/spare"
)

// acrossHosts runs a call in host memory on several hosts: within each host, then
// between their first ranks, then within each host again.
func (g *Group) acrossHosts(ctx context.Context, call *Call) error {
	if call.Shape == collective.ReduceScatter {
		return g.reduceScatterAcross(ctx, call)
	}
	data, err := g.openAcross(ctx, call)
	if err != nil || call.Unit == 0 {
		return err
	}
	if rank := g.everyone.self; len(data) > 0 {
		if at, _ := call.offsets(0, rank); call.receives(rank) {
			copy(call.Dst.Bytes(), data[at:])
		}
		return nil
	}
	switch call.Shape {
	case collective.Bcast:
		return g.bcastAcross(ctx, call)
	case collective.Allgather:
		return g.allgatherAcross(ctx, call)
	case collective.Reduce, collective.Allreduce:
		return g.reduceAcross(ctx, call)
	case collective.Scan, collective.Exscan:
		return g.scanAcross(ctx, call)
	default:
		return g.everyone.run(ctx, call)
	}
}

// within runs one stage of a call among this host's ranks, with root as a place there.
func (g *Group) within(ctx context.Context, of *Call, shape collective.Verb, dst, src []byte, root int) error {
	call := Call{
		Verb: of.Verb, Shape: shape, Dst: contract.Host(dst), Src: contract.Host(src),
		Unit: max(len(src), len(dst)), Type: of.Type, Op: of.Op, Root: root,
	}
	if shape == collective.Gather {
		call.Unit = len(src)
	}
	return g.withinHost(ctx, &call)
}

// spread copies buf from the rank at a place on this host to the others.
func (g *Group) spread(ctx context.Context, call *Call, buf []byte, root int) error {
	if g.local.self == root {
		return g.within(ctx, call, collective.Bcast, nil, buf, root)
	}
	return g.within(ctx, call, collective.Bcast, buf, nil, root)
}

func (g *Group) bcastAcross(ctx context.Context, call *Call) error {
	buf, home := call.Dst.Bytes(), g.layout.hostOf[call.Root]
	if g.everyone.self == call.Root {
		buf = call.Src.Bytes()
	}
	// If the root is not its host's first rank, that one needs the data first.
	early := g.leaders.self == home && g.layout.place[call.Root] != 0
	if early {
		if err := g.spread(ctx, call, buf, g.layout.place[call.Root]); err != nil {
			return err
		}
	}
	if g.local.self == 0 {
		if err := g.leaders.bcast(ctx, buf, home); err != nil {
			return err
		}
	}
	if early {
		return nil
	}
	return g.spread(ctx, call, buf, 0)
}

func (g *Group) allgatherAcross(ctx context.Context, call *Call) error {
	l, dst, unit := g.layout, call.Dst.Bytes(), call.Unit
	if g.local.self != 0 {
		if err := g.within(ctx, call, collective.Gather, nil, call.Src.Bytes(), 0); err != nil {
			return err
		}
		return g.spread(ctx, call, dst, 0)
	}
	byHost := dst
	if !l.blocked {
		room := spare.Borrow(len(dst))
		defer spare.Return(room)
		byHost = *room
	}
	start := func(host int) int { return l.before[host] * unit }
	own := byHost[start(g.leaders.self):start(g.leaders.self+1)]
	if err := g.within(ctx, call, collective.Gather, own, call.Src.Bytes(), 0); err != nil {
		return err
	}
	if err := g.leaders.allgather(ctx, byHost, start); err != nil {
		return err
	}
	for rank := range l.all {
		place(dst[rank*unit:], byHost[start(l.hostOf[rank])+l.place[rank]*unit:][:unit])
	}
	return g.spread(ctx, call, dst, 0)
}

func (g *Group) reduceAcross(ctx context.Context, call *Call) error {
	rank, home, leads := g.everyone.self, g.layout.hostOf[call.Root], g.local.self == 0
	src := call.Src.Bytes()
	var sum []byte
	if leads {
		if sum = call.Dst.Bytes(); !call.receives(rank) {
			room := spare.Borrow(call.Unit)
			defer spare.Return(room)
			sum = *room
		}
	}
	if len(g.local.ranks) > 1 {
		if err := g.within(ctx, call, collective.Reduce, sum, src, 0); err != nil {
			return err
		}
		src = sum
	}
	if leads {
		among := *call
		among.Dst, among.Src, among.Root = contract.Host(sum), contract.Host(src), home
		if err := g.leaders.reduceByTree(ctx, &among); err != nil {
			return err
		}
	}
	if call.Shape == collective.Allreduce {
		return g.spread(ctx, call, call.Dst.Bytes(), 0)
	}
	if first := g.layout.leaders[home]; rank == first && rank != call.Root {
		g.everyone.send(call.Root, sum)
	} else if rank != first && rank == call.Root {
		g.everyone.receive(first, call.Dst.Bytes())
	}
	return g.exchange(ctx)
}

// reduceScatterAcross finds each rank's part. A short one is then taken from an Allreduce.
func (g *Group) reduceScatterAcross(ctx context.Context, call *Call) error {
	if _, err := g.openAcross(ctx, call); err != nil {
		return err
	}
	n, rank := len(g.layout.all), g.everyone.self
	room := spare.Borrow(max(partSize*n, call.Unit))
	defer spare.Return(room)
	parts := elem.FromBytes[part]((*room)[:partSize*n])
	parts[rank] = call.part()
	step := Call{
		Verb: call.Verb, Shape: collective.Allgather, Unit: partSize, Type: elem.Bytes,
		Dst: contract.Host(elem.AsBytes(parts)), Src: contract.Host(elem.AsBytes(parts[rank : rank+1])),
	}
	if err := g.acrossHosts(ctx, &step); err != nil {
		return err
	}
	if err := g.measureParts(call, g.layout.all, func(rank int) part { return parts[rank] }); err != nil {
		return err
	}
	if call.Unit >= g.Table.halving {
		return g.dealAcross(ctx, call, (*room)[:call.Unit])
	}
	first := g.scratch.offsets[rank]
	step = *call
	step.Shape, step.Dst = collective.Allreduce, contract.Host((*room)[:call.Unit])
	if err := g.acrossHosts(ctx, &step); err != nil {
		return err
	}
	copy(call.Dst.Bytes(), (*room)[first:])
	return nil
}

// dealAcross is a long ReduceScatter whose parts are known. The hosts halve it, in sum, and
// each sends what it is left with to the ranks that it belongs to.
func (g *Group) dealAcross(ctx context.Context, call *Call, sum []byte) error {
	src, t, leads := call.Src.Bytes(), g.leaders.tree(), g.local.self == 0
	if !leads {
		sum = nil
	}
	if len(g.local.ranks) > 1 {
		if err := g.within(ctx, call, collective.Reduce, sum, src, 0); err != nil {
			return err
		}
		src = sum
	}
	if leads {
		if err := t.halve(ctx, call, sum, src); err != nil {
			return err
		}
	}
	p, offsets := g.everyone, g.scratch.offsets
	common := func(node, rank int) (lo, hi int) {
		lo, hi = half(call.Unit, node, t.nodes/2)
		lo = max(lo, offsets[rank])
		return lo, max(lo, min(hi, offsets[rank+1]))
	}
	for node := range t.nodes {
		if lo, hi := common(node, p.self); lo < hi {
			dst := call.Dst.Bytes()[lo-offsets[p.self] : hi-offsets[p.self]]
			if leads && node == t.node {
				copy(dst, sum[lo:hi])
			} else {
				p.receive(g.layout.leaders[t.member(node)], dst)
			}
		}
	}
	for rank := 0; leads && t.node >= 0 && rank < len(p.ranks); rank++ {
		if lo, hi := common(t.node, rank); lo < hi && rank != p.self {
			p.send(rank, sum[lo:hi])
		}
	}
	return p.exchange(ctx)
}

// scanAcross doubles, in each round, the run of ranks that a partial result covers.
func (g *Group) scanAcross(ctx context.Context, call *Call) error {
	p, n := g.everyone, len(g.layout.all)
	room := spare.Borrow(2 * call.Unit)
	defer spare.Return(room)
	partial, inbox := (*room)[:call.Unit], (*room)[call.Unit:]
	copy(partial, call.Src.Bytes())
	swap := func(distance int, into []byte) error {
		if p.self+distance < n {
			p.send(p.self+distance, partial)
		}
		if p.self >= distance {
			p.receive(p.self-distance, into)
		}
		return p.exchange(ctx)
	}
	for distance := 1; distance < n; distance *= 2 {
		if err := swap(distance, inbox); err != nil {
			return err
		}
		if p.self >= distance {
			g.combine(call, partial, inbox, partial)
		}
	}
	if call.Shape == collective.Exscan {
		return swap(1, call.Dst.Bytes())
	}
	copy(call.Dst.Bytes(), partial)
	return nil
}

package coll

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/spare"
)

// Across hosts, or without shared memory, a Varied opens with a sum of words, of which the
// first is the balance. Short parts are then relayed in a logarithmic number of rounds,
// long ones go straight to their ranks, and nothing travels for empty ones.

// tally returns n words for sumWords to add up, all 0.
func (v *Varied) tally(n int) []uint64 {
	v.words = slices.Grow(v.words[:0], 1+n)[:1+n]
	clear(v.words)
	return v.words[1:]
}

func (g *Group) sumWords(ctx context.Context, v *Varied) error {
	v.words[0] = v.balance(g.everyone.self)
	if err := stepOn(ctx, g, Call{Verb: v.Verb, Shape: collective.Allreduce, Op: elem.Sum, Root: v.Root}, v.words, v.words); err != nil {
		return err
	}
	if v.words[0] != 0 {
		return g.explain(ctx, v)
	}
	return nil
}

// varyByTree runs the shapes that have one part a rank. The opening tells all ranks of
// their lengths.
func (g *Group) varyByTree(ctx context.Context, v *Varied) error {
	n, self := len(v.Src), g.everyone.self
	lengths := v.tally(n)
	for i, part := range v.offered(self) {
		if v.Shape != collective.Scatter {
			i = self
		}
		lengths[i] = uint64(part.Len)
	}
	if err := g.sumWords(ctx, v); err != nil {
		return err
	}
	if v.Shape == collective.Scatter {
		v.lengths[v.Root] = int(lengths[self])
	} else if v.Shape == collective.Allgather || self == v.Root {
		for rank, length := range lengths {
			v.lengths[rank] = int(length)
		}
	}
	if err := g.prepare(v); err != nil || n == 1 {
		return err
	}
	if v.Shape == collective.Allgather {
		return g.allgatherVaried(ctx, v)
	}
	if err := g.relayVaried(ctx, v, lengths); err != nil {
		return err
	}
	return g.varyDirectly(ctx, v)
}

func (g *Group) allgatherVaried(ctx context.Context, v *Varied) error {
	self, starts := g.everyone.self, append(g.scratch.offsets[:0], 0)
	for rank, length := range v.lengths {
		starts = append(starts, starts[rank]+length)
	}
	g.scratch.offsets = starts
	room := spare.Borrow(starts[len(v.lengths)])
	defer spare.Return(room)
	packed := func(rank int) contract.Buffer { return contract.Host((*room)[starts[rank]:starts[rank+1]]) }
	err := transfer(packed(self), v.Src[self])
	if err == nil {
		err = g.everyone.allgather(ctx, *room, func(rank int) int { return starts[rank] })
	}
	for rank := 0; rank < len(v.Dst) && err == nil; rank++ {
		if rank != self {
			err = transfer(v.Dst[rank], packed(rank))
		}
	}
	return err
}

// relayVaried passes the short parts of a gather or a scatter along the root's tree, and
// takes them out of v.
func (g *Group) relayVaried(ctx context.Context, v *Varied, lengths []uint64) error {
	p := g.everyone
	n, head := len(p.ranks), p.fromRoot(v.Root)
	end := func(i int) int { return min(i+span(i, n), n) }
	starts := append(g.scratch.offsets[:0], 0) // by number in the tree, from head on
	for i := head; i < end(head); i++ {
		length := int(lengths[(v.Root+i)%n])
		if i == 0 || !p.relays(length) {
			length = 0
		}
		starts = append(starts, starts[i-head]+length)
	}
	g.scratch.offsets = starts
	room := spare.Borrow(starts[len(starts)-1])
	defer spare.Return(room)
	subtree := func(i int) []byte { return (*room)[starts[i-head]:starts[end(i)-head]] }

	// The root copies every rank's part, and another rank only its own.
	copyParts := func(parts []contract.Buffer, packing bool) error {
		for i := head; i < end(head) && (head == 0 || i == head); i++ {
			packed, part := contract.Host((*room)[starts[i-head]:starts[i-head+1]]), &parts[(v.Root+i-head)%n]
			if packed.Len == 0 {
				continue
			}
			dst, src := *part, packed
			if *part = (contract.Buffer{}); packing {
				dst, src = src, dst
			}
			if err := transfer(dst, src); err != nil {
				return err
			}
		}
		return nil
	}
	relay := p.ascend
	if v.Shape == collective.Scatter {
		relay = p.descend
	}
	if err := copyParts(v.Src, true); err != nil {
		return err
	}
	if err := relay(ctx, head, subtree); err != nil {
		return err
	}
	return copyParts(v.Dst, false)
}

// varyAlltoall relays if lengths have to be found, or some rank has short parts for many.
func (g *Group) varyAlltoall(ctx context.Context, v *Varied) error {
	busy, short := v.tally(1), 0
	for _, part := range v.Src {
		if part.Len > 0 && part.Len <= g.Table.relayed {
			short++
		}
	}
	if short > g.Table.direct || v.Make != nil {
		busy[0] = 1
	}
	err := g.sumWords(ctx, v)
	switch {
	case err != nil:
	case busy[0] > 0:
		err = g.relayAllVaried(ctx, v)
	default:
		err = g.prepare(v)
	}
	if err != nil {
		return err
	}
	return g.varyDirectly(ctx, v)
}

// relayAllVaried is relayAll on parcels: a part's length, then the part itself if it is
// short. It takes those parts out of v.
func (g *Group) relayAllVaried(ctx context.Context, v *Varied) error {
	const prefix = 8
	p := g.everyone
	n, longest := len(p.ranks), prefix+g.Table.relayed
	parcel := func(b []byte) []byte {
		if length := binary.LittleEndian.Uint64(b); length <= uint64(g.Table.relayed) {
			return b[:prefix+length]
		}
		return b[:prefix]
	}
	room := spare.Borrow(2 * n * longest)
	defer spare.Return(room)
	held := func(i int) []byte { return (*room)[i*longest:][:longest] }
	out, in := (*room)[n*longest:][:n/2*longest], (*room)[(n+n/2)*longest:]

	for i := 1; i < n; i++ {
		part := &v.Src[p.at(i)]
		if binary.LittleEndian.PutUint64(held(i), uint64(part.Len)); part.Len <= g.Table.relayed {
			if err := transfer(contract.Host(parcel(held(i))[prefix:]), *part); err != nil {
				return err
			}
			*part = contract.Buffer{}
		}
	}
	for hop := 1; hop < n; hop *= 2 {
		length := 0
		for i := hop; i < n; i = (i + 1) | hop {
			length += copy(out[length:], parcel(held(i)))
		}
		p.send(p.at(hop), out[:length])
		p.receive(p.at(-hop), in)
		if err := p.exchange(ctx); err != nil {
			return err
		}
		for i, at := hop, 0; i < n; i = (i + 1) | hop {
			at += copy(held(i), parcel(in[at:]))
		}
	}

	for i := 1; i < n; i++ {
		v.lengths[p.at(-i)] = int(binary.LittleEndian.Uint64(held(i)))
	}
	err := g.prepare(v)
	for i := 1; i < n && err == nil; i++ {
		if part := &v.Dst[p.at(-i)]; part.Len <= g.Table.relayed {
			err = transfer(*part, contract.Host(parcel(held(i))[prefix:]))
			*part = contract.Buffer{}
		}
	}
	return err
}

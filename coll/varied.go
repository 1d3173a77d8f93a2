package coll

import (
	"cmp"
	"context"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/spare"
)

// Varied is one rank's arguments to a collective whose parts differ in length. One Varied
// can serve call after call, and keeps its scratch memory.
type Varied struct {
	// Verb is what the user called, and Shape is Gather, Scatter, Allgather or Alltoall.
	Verb, Shape collective.Verb
	Type        elem.Type
	Root        int
	Invalid     error // as in a Call

	// Dst has what this rank takes from each rank, and Src what it has for each, whatever
	// the shape. They are contiguous, in either kind of memory. Only in an Alltoall may
	// the two for another rank be the same memory, and no others overlap.
	Dst, Src []contract.Buffer

	// Make, if set, fills Dst once the lengths are known. It is set on all ranks or none.
	Make func(lengths []int) error

	lengths []int // of the parts for this rank, as their senders have them
	words   []uint64
}

// Vary runs v as a step, between Begin and End. It may change v's buffers. If the ranks
// disagree, nothing has been written.
func (g *Group) Vary(ctx context.Context, v *Varied) error {
	if g.Load != nil {
		g.Load.noteParts(v)
	}
	if v.Invalid != nil {
		return g.Step(ctx, &Call{Verb: v.Verb, Invalid: v.Invalid})
	}
	if err := cmp.Or(g.ready(ctx), v.awaitDevices()); err != nil {
		return err
	}
	n, self := len(g.layout.all), g.everyone.self
	v.lengths = slices.Grow(v.lengths[:0], n)[:n]
	clear(v.lengths)

	aside, err := v.setAside(self)
	if aside != nil {
		defer spare.Return(aside)
	}
	switch {
	case err != nil:
		return err
	case g.team != nil && len(g.layout.hosts) == 1 && n*entrySize <= len(g.team.Scratch()):
		return g.varyStaged(ctx, v)
	case v.Shape == collective.Alltoall:
		return g.varyAlltoall(ctx, v)
	}
	return g.varyByTree(ctx, v)
}

// awaitDevices waits for the user's earlier work on the buffers.
func (v *Varied) awaitDevices() error {
	var last contract.Space
	for _, side := range [2][]contract.Buffer{v.Src, v.Dst} {
		for i := range side {
			if space := side[i].Space; space != nil && space != last {
				if err := space.Wait(); err != nil {
					return err
				}
				last = space
			}
		}
	}
	return nil
}

// setAside replaces the sources of an Alltoall in place by copies, in borrowed memory.
func (v *Varied) setAside(self int) (*[]byte, error) {
	inPlace := func(rank int) bool { return rank != self && contract.Overlap(&v.Dst[rank], &v.Src[rank]) }
	total := 0
	for rank := range v.Src {
		if v.Shape == collective.Alltoall && inPlace(rank) {
			total += v.Src[rank].Len
		}
	}
	if total == 0 {
		return nil, nil
	}
	room := spare.Borrow(total)
	for rank, src := range v.Src {
		if inPlace(rank) {
			total -= src.Len
			v.Src[rank] = contract.Host((*room)[total:][:src.Len])
			if err := transfer(v.Src[rank], src); err != nil {
				return room, err
			}
		}
	}
	return room, nil
}

// transfer copies between buffers of one length, in any kinds of memory.
func transfer(dst, src contract.Buffer) error {
	space := dst.Space
	if space == nil {
		space = src.Space
	}
	switch {
	case src.Len == 0 || contract.Overlap(&dst, &src):
	case space == nil:
		copy(dst.Bytes(), src.Bytes())
	default:
		return cmp.Or(space.Copy(dst, src), space.Wait())
	}
	return nil
}

// prepare has Dst made, if it is to be, and delivers this rank's part for itself.
func (g *Group) prepare(v *Varied) error {
	self := g.everyone.self
	if v.lengths[self] = v.Src[self].Len; v.Make != nil {
		if err := v.Make(v.lengths); err != nil {
			return err
		}
		if g.Load != nil {
			g.Load.noteParts(v)
		}
	}
	return transfer(v.Dst[self], v.Src[self])
}

// varyDirectly sends each part that is still in Src to its rank, and receives those still
// in Dst, a window of them at a time. All ranks cut their windows at the same distances.
func (g *Group) varyDirectly(ctx context.Context, v *Varied) error {
	p, s := g.everyone, &g.scratch
	message := func(rank int, buf contract.Buffer) engine.Message {
		m := p.message(rank, nil)
		m.Buffer = buf
		return m
	}
	for step := 1; step < len(p.ranks); step++ {
		if to := p.at(step); v.Src[to].Len > 0 {
			s.sends = append(s.sends, message(to, v.Src[to]))
		}
		if from := p.at(-step); v.Dst[from].Len > 0 {
			s.receives = append(s.receives, message(from, v.Dst[from]))
		}
		if step%g.Table.window == 0 {
			if err := g.exchange(ctx); err != nil {
				return err
			}
		}
	}
	return g.exchange(ctx)
}

// balance returns this rank's term of a sum that is 0 if all ranks agree on every length
// and on the type. A sender adds a hash of each part, and its receiver takes it away. So
// n² counts are compared in one word: a single wrong one always shows, and several cancel
// with a chance of 2⁻⁶⁴.
func (v *Varied) balance(self int) uint64 {
	n := len(v.Src)
	hash := func(from, to int, x uint64) uint64 { return scramble(scramble(uint64(from)<<32|uint64(to)) + x) }
	sum := hash(self, n, uint64(v.Type)) - hash((self+1)%n, n, uint64(v.Type))
	if v.Make != nil {
		return sum
	}
	for rank := range n {
		if length := v.Src[rank].Len; length > 0 {
			sum += hash(self, rank, uint64(length))
		}
		if length := v.Dst[rank].Len; length > 0 {
			sum -= hash(rank, self, uint64(length))
		}
	}
	return sum
}

// scramble is the bijection that ends a step of SplitMix64.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// explain finds out, with all ranks, why the balance is not 0.
func (g *Group) explain(ctx context.Context, v *Varied) error {
	type offer struct {
		length int64
		typ    elem.Type
	}
	n, self := len(v.Src), g.everyone.self
	offers := make([]offer, n)
	for rank := range n {
		offers[rank] = offer{int64(v.Src[rank].Len), v.Type}
	}
	if err := stepOn(ctx, g, Call{Verb: v.Verb, Shape: collective.Alltoall}, offers, offers); err != nil {
		return err
	}
	if rank := slices.IndexFunc(offers, func(o offer) bool { return o.typ != v.Type }); rank >= 0 {
		return disagreement{fault.Blame(rank, fault.ErrMismatch, "%v here, %v on rank %d", v.Type, offers[rank].typ, rank)}
	}

	type finding struct{ from, to, sent, room int64 }
	findings := make([]finding, n)
	for rank, o := range offers {
		if room := int64(v.Dst[rank].Len); room != o.length {
			findings[self] = finding{int64(rank), int64(self), o.length, room}
			break
		}
	}
	if err := stepOn(ctx, g, Call{Verb: v.Verb, Shape: collective.Allgather}, findings, findings[self:self+1]); err != nil {
		return err
	}
	var f finding
	for _, other := range findings {
		if other.sent != other.room && (f.sent == f.room || other.to == int64(self)) {
			f = other
		}
	}
	blamed := f.from
	if blamed == int64(self) {
		blamed = f.to
	}
	return disagreement{fault.Blame(int(blamed), fault.ErrMismatch, "rank %d has %s for rank %d, which expects %s",
		f.from, engine.Amount(int(f.sent), v.Type), f.to, engine.Amount(int(f.room), v.Type))}
}

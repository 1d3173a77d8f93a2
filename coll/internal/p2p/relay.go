package p2p

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/spare"
)

// A Leg of a relay brings each block to a member of a group, which Next tells from the block's receiver.
type Leg struct {
	Within *Group
	Next   func(receiver int) int
}

// Relay saves short blocks messages and connections, by sending them together along some legs. Those
// that this member has no part in are left out, and the last ends at the receivers. The blocks of an Allgather
// take a single leg within g.
func (g *Group) Relay(ctx context.Context, call *collective.Call, legs ...Leg) (err error) {
	r := relay{held: spare.Reuse(nil), out: spare.Reuse(nil), forAll: call.Pattern == collective.Allgather}
	defer spare.Leave(&r.held)
	defer spare.Leave(&r.out)
	err = r.pack(call, g.Self, len(g.Ranks))
	for _, leg := range legs {
		for hop := 1; hop < len(leg.Within.Ranks) && err == nil; hop *= 2 {
			err = r.forward(ctx, leg, hop)
		}
	}
	for rest := r.held; len(rest) > 0 && err == nil; {
		p, size := parseParcel(rest)
		err, rest = collective.Copy(call.In(p.from), contract.Host(p.block)), rest[size:]
	}
	return err
}

type relay struct {
	held, out []byte // parcels
	forAll    bool
}

// forward is a round of Bruck's algorithm. A block that has to go i places on makes one hop for each
// bit of i. One for all members makes every hop that brings it to a new one.
func (r *relay) forward(ctx context.Context, leg Leg, hop int) error {
	g, kept := leg.Within, r.held[:0]
	n := len(g.Ranks)
	r.out = r.out[:0]
	for rest := r.held; len(rest) > 0; {
		p, size := parseParcel(rest)
		goes := (leg.Next(p.to)+n-g.Self)%n&hop != 0
		if r.forAll {
			goes = g.at(-p.from)+hop < n
		}
		if goes {
			r.out = append(r.out, rest[:size]...)
		}
		if !goes || r.forAll {
			kept = append(kept, rest[:size]...)
		}
		rest = rest[size:]
	}
	g.sendAny(g.at(hop), r.out)
	g.receiveAny(g.at(-hop))
	err := g.Exchange(ctx)
	r.held = append(kept, g.inbox...) //nolint:gocritic // kept is the start of held
	return err
}

// A parcel travels as the varints from, to and the block's length, and then the block.
type parcel struct {
	from, to int
	block    []byte
}

func parseParcel(b []byte) (p parcel, size int) {
	var fields [3]int
	for i := range fields {
		field, n := binary.Uvarint(b[size:])
		fields[i], size = int(field), size+n
	}
	return parcel{fields[0], fields[1], b[size:][:fields[2]]}, size + fields[2]
}

// pack makes parcels of the blocks that one of n ranks has.
func (r *relay) pack(call *collective.Call, self, n int) (err error) {
	for to := 0; to < n && err == nil; to++ {
		block := call.Out(to)
		if block.Len == 0 || r.forAll && to != self {
			continue
		}
		for _, field := range [...]int{self, to, block.Len} {
			r.held = binary.AppendUvarint(r.held, uint64(field))
		}
		at := len(r.held)
		r.held = slices.Grow(r.held, block.Len)[:at+block.Len]
		err = collective.Copy(contract.Host(r.held[at:]), block)
	}
	return err
}

package coll

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/team"
)

// notes stand in for a team where a host's ranks share no memory. They are swapped in
// rounds of doubling distance, each packed behind its length.
type notes struct {
	next   []byte
	packed []byte
	ends   []int // of the packed notes, this rank's first
	of     [][]byte
}

const notePrefix = 8 // keeps the notes aligned

func (n *notes) own(members int) []byte {
	if n.next == nil {
		n.next, n.of = make([]byte, team.NoteSize), make([][]byte, members)
	}
	return n.next
}

func (n *notes) swap(ctx context.Context, p party, length int) error {
	size := len(p.ranks)
	length = (length + 7) &^ 7
	n.packed = slices.Grow(n.packed[:0], size*(notePrefix+team.NoteSize))
	n.packed = append(binary.LittleEndian.AppendUint64(n.packed, uint64(length)), n.own(size)[:length]...)
	n.ends = append(n.ends[:0], len(n.packed))
	all := n.packed[:cap(n.packed)]
	for have := 1; have < size; have = len(n.ends) {
		count, end := min(have, size-have), n.ends[have-1]
		p.send(p.at(-have), all[:n.ends[count-1]])
		p.receive(p.at(have), all[end:])
		if err := p.exchange(ctx); err != nil {
			return err
		}
		for range count {
			end += notePrefix + int(min(binary.LittleEndian.Uint64(all[end:]), team.NoteSize))
			n.ends = append(n.ends, end)
		}
	}
	start := 0
	for i, end := range n.ends {
		n.of[p.at(i)], start = all[start+notePrefix:end], end
	}
	return nil
}

// byMessages runs a call among the ranks of a host that share no memory.
func (g *Group) byMessages(ctx context.Context, call *Call) error {
	if !fitsNote(call, len(g.local.ranks)) || call.Unit > g.Table.riding {
		if err := g.openData(ctx, call); err != nil {
			return err
		}
		return g.local.run(ctx, call)
	}
	s := stage{Group: g, unit: call.Unit, start: call.bodyStart(), steps: 1, piece: call.Unit}
	if call.reduces() {
		s.method = wholeInputs
	}
	if s.cast(call); call.split() {
		s.slot = s.piece
	}
	s.own = g.note()[s.start:]
	s.put(call, 0)
	if _, err := g.open(ctx, call, wayData, call.Src.Len); err != nil {
		return err
	}
	s.others, s.at = g.notes.of, s.start
	s.take(call, 0)
	return nil
}

// run moves the data of a call whose opening is over, by messages. The members are
// of one host if it reduces.
func (p party) run(ctx context.Context, call *Call) error {
	dst, src := call.Dst.Bytes(), call.Src.Bytes()
	switch call.Shape {
	case collective.Bcast:
		if p.self == call.Root {
			dst = src
		}
		return p.bcast(ctx, dst, call.Root)
	case collective.Gather:
		return p.gather(ctx, call)
	case collective.Scatter:
		return p.scatter(ctx, call)
	case collective.Allgather:
		place(dst[p.self*call.Unit:], src)
		return p.allgather(ctx, dst, func(member int) int { return member * call.Unit })
	case collective.Alltoall:
		return p.alltoall(ctx, call)
	default:
		return p.reduceInOrder(ctx, call)
	}
}

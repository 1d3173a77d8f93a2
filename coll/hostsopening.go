package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/team"
)

// Across hosts, the opening is a meeting on each host, a swap of records among their
// first ranks, and a second meeting. A record is a verdict and any data that rides with
// it. Data that is only copied rides as a field of zeroes in which each rank has set
// its own part, so that it too is combined, with Or.

const recordSize = team.NoteSize &^ 15

// riding returns how many bytes ride with a call's opening: 0 if its data follows.
func (g *Group) riding(call *Call) int {
	length := call.Unit
	switch call.Shape {
	case collective.Bcast, collective.Reduce, collective.Allreduce:
	case collective.Gather, collective.Scatter, collective.Allgather:
		length *= len(g.layout.all)
	default:
		return 0
	}
	if length > min(g.Table.riding, recordSize-verdictSize) {
		return 0
	}
	return length
}

// openAcross opens a call across hosts, and returns the data that has ridden along.
func (g *Group) openAcross(ctx context.Context, call *Call) ([]byte, error) {
	for {
		if data, alike, err := g.offerAcross(ctx, call, wayData); alike || err != nil {
			return data, err
		}
	}
}

// offerAcross is one opening. It reports whether all ranks have offered the same way.
func (g *Group) offerAcross(ctx context.Context, call *Call, w way) ([]byte, bool, error) {
	length, sent := g.riding(call), 0
	if length > 0 {
		sent = copy(g.note()[termsSize:], call.Src.Bytes())
	}
	if err := g.announce(ctx, call, w, sent); err != nil {
		return nil, false, err
	}
	told := termsSize
	if g.local.self == 0 {
		record, err := g.swapRecords(ctx, call, length)
		if err != nil {
			return nil, false, err
		}
		told = copy(g.note(), record)
	}
	if err := g.meet(ctx, told); err != nil {
		return nil, false, err
	}
	record := g.noteOf(0)
	if err := verdictOf(record).err(call); err != nil {
		return nil, false, err
	}
	return record[verdictSize:][:length], verdictOf(record).ways == 1<<w, nil
}

// swapRecords returns the record of all hosts.
func (g *Group) swapRecords(ctx context.Context, call *Call, length int) ([]byte, error) {
	if g.record == nil {
		g.record = make([]byte, 2*recordSize)
	}
	record, inbox := g.record[:verdictSize+length], g.record[recordSize:]
	v, data := verdictOf(record), record[verdictSize:]
	combining := call
	if !call.reduces() {
		combining = &Call{Type: elem.Bytes, Op: elem.Or}
	}
	if *v = g.judge(); !v.odd.set && length > 0 {
		g.collect(call, data)
	}
	final, err := g.leaders.tree().swapAll(ctx, func() []byte { return record }, inbox, func(earlier bool) {
		if theirs := *verdictOf(inbox); earlier {
			theirs.merge(v)
			*v = theirs
		} else {
			v.merge(&theirs)
		}
		if !v.odd.set {
			g.combine(combining, data, data, inbox[verdictSize:][:length])
		}
	})
	if final {
		copy(record, inbox)
	}
	return record, err
}

// collect sets data to this host's contribution, from its ranks' notes.
func (g *Group) collect(call *Call, data []byte) {
	if call.reduces() {
		g.into(data)
		for member := range g.local.ranks {
			g.from(g.noteOf(member)[termsSize:][:len(data)])
		}
		g.fold(call)
		return
	}
	clear(data)
	for member, rank := range g.local.ranks {
		if call.joined() {
			copy(data[rank*call.Unit:][:call.Unit], g.noteOf(member)[termsSize:])
		} else if rank == call.Root {
			copy(data, g.noteOf(member)[termsSize:])
		}
	}
}

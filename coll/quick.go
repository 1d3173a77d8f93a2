package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// Plain is a Call in host memory whose Verb is its Shape, whose arguments are good, and
// whose buffers do not overlap, unless they are the same for a Reduce or an Allreduce.
type Plain struct {
	Verb     collective.Verb
	Op       elem.Op
	Root     int
	Type     elem.Type
	Unit     int
	Dst, Src []byte
}

func (p *Plain) call() Call {
	return Call{
		Verb: p.Verb, Shape: p.Verb, Dst: contract.Host(p.Dst), Src: contract.Host(p.Src),
		Unit: p.Unit, Type: p.Type, Op: p.Op, Root: p.Root,
	}
}

// measureQuick sets, for each verb, 1 more than the longest unit that staged would put whole
// in the notes. Quick takes only those, so it meets ranks that have taken the general path.
func (g *Group) measureQuick() {
	n, t := len(g.local.ranks), g.Table
	if len(g.layout.hosts) > 1 {
		return
	}
	g.scratch.inputs = make([][]byte, n)
	longest := min(noteRoom, t.mapped-1, t.firstPiece, t.piece/2)
	folded := min(longest, max(t.whole/(n-1), alwaysWhole))
	for verb, limit := range [...]int{
		collective.Barrier: 0, collective.Bcast: longest, collective.Gather: longest, collective.Allgather: longest,
		collective.Scatter: longest / n, collective.Alltoall: longest / n,
		collective.Reduce: folded, collective.Allreduce: longest, collective.ReduceScatter: longest,
	} {
		g.quickBelow[verb] = limit + 1
	}
}

// Quick is Step for a plain call, up to a ReduceScatter. For a short one on one host it does
// the same with far fewer instructions.
func (g *Group) Quick(ctx context.Context, p *Plain) error {
	if below := g.quickBelow[p.Verb]; below == 0 || g.context.Troubled() || ctx.Err() != nil {
		call := p.call()
		return g.Step(ctx, &call)
	} else if p.Unit >= below {
		// After a system call each return is mispredicted, so few calls lie in between.
		call := p.call()
		return g.byTeam(ctx, &call)
	}
	note, start := g.team.Note(), termsSize
	if p.Verb == collective.ReduceScatter {
		start += partSize
	}
	if start = dataStart(start, srcLength(p.Verb, p.Unit, len(g.local.ranks))); len(p.Src) > 0 {
		contract.CopySmall(note[start:], p.Src)
	}
	first, own := firstWord(p.Verb, p.Op, p.Root), termsOf(note).words()
	own[0], own[1], own[2] = first, uint64(p.Unit), uint64(p.Type)
	if p.Verb == collective.ReduceScatter {
		*partOf(note) = part{length: int64(len(p.Dst))}
	}
	if err := g.team.Meet(ctx, g.seq.Load()); err != nil {
		return err
	}

	notes := g.team.Notes()
	if !allHave(notes, g.local.self, first, uint64(p.Unit), uint64(p.Type)) {
		call, v := p.call(), g.judge()
		if err := v.err(&call); err != nil {
			return err
		}
		return g.staged(ctx, &call)
	}
	g.noted[1-g.team.Half()] = start + len(p.Src)
	if p.Verb == collective.Allreduce && g.sharesNotes(p.Unit) {
		return g.foldNotes(p.Type.Kind(), p.Op, p.Dst, p.Src, start)
	}
	// Taking the next note back first gains a crossing, unless it holds up the reading of this one.
	early := len(notes) > 2 && start == thirdLine || len(notes) == 2 && start < secondLine
	if early {
		g.ownNote(start + len(p.Src))
	}
	var err error
	if len(p.Dst) > 0 || p.Verb == collective.ReduceScatter {
		err = g.takeQuickly(p, notes, start)
	}
	if !early {
		g.ownNote(start + len(p.Src))
	}
	return err
}

// ownNote follows a meeting, when the next note has no readers left. Its lines are taken back
// from those that it had, and up to n bytes in any case.
func (g *Group) ownNote(n int) {
	next := &g.noted[g.team.Half()]
	vec.Own(g.team.Note()[:max(*next, n)])
	*next = 0
}

// takeQuickly makes this rank's result of its own input and of the others', which lie in
// their notes from start on.
func (g *Group) takeQuickly(p *Plain, notes [][]byte, start int) error {
	self, at := g.local.self, 0
	switch p.Verb {
	case collective.Scatter, collective.Alltoall:
		at = self * p.Unit
	case collective.ReduceScatter:
		total, inside := 0, int64(0)
		for member, note := range notes {
			if member == self {
				at, total = total, total+len(p.Dst)
			} else {
				total, inside = total+int(partOf(note).length), inside|partOf(note).inside
			}
		}
		if total != p.Unit || inside != 0 {
			call := p.call()
			if err := g.measureParts(&call, g.local.ranks, func(member int) part { return *partOf(notes[member]) }); err != nil {
				return err
			}
		}
	default:
	}
	input := func(member, n int) []byte {
		if member == self {
			return p.Src[at : at+n]
		}
		return notes[member][start+at:][:n]
	}
	switch {
	case len(p.Dst) == 0:
	case p.Verb == collective.Bcast || p.Verb == collective.Scatter:
		contract.CopySmall(p.Dst, input(p.Root, p.Unit))
	case p.Verb < collective.Reduce:
		for member := range notes {
			contract.CopySmall(p.Dst[member*p.Unit:], input(member, p.Unit))
		}
	default:
		srcs, result := g.scratch.inputs, g.scratch.result[:]
		for member := range notes {
			srcs[member] = input(member, len(p.Dst))
		}
		result[0] = p.Dst
		vec.Reduce(p.Type.Kind(), p.Op, result, srcs)
		result[0], srcs[self] = nil, nil
	}
	return nil
}

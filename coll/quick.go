package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/holdoff"
	"github.com/gorun/gorun/internal/vec"
)

// Plain is a Call in host memory whose Verb is its Shape, whose arguments are good, and
// whose buffers do not overlap, unless they are the same for a Reduce or an Allreduce.
// TryBegin has begun it, with a context that had not ended.
type Plain struct {
	Verb     collective.Verb
	Op       elem.Op
	Root     int
	Type     elem.Type
	Unit     int
	Dst, Src []byte
}

// Set fills in a zero p, in place: a copy of one just written would stall the processor.
func (p *Plain) Set(verb collective.Verb, op elem.Op, root int, typ elem.Type, unit int, dst, src []byte) {
	p.Verb, p.Op, p.Root, p.Type, p.Unit, p.Dst, p.Src = verb, op, root, typ, unit, dst, src
}

// fill makes a zero call stand for p, likewise.
func (p *Plain) fill(call *Call) *Call {
	call.Verb, call.Shape, call.Unit, call.Type, call.Op, call.Root = p.Verb, p.Verb, p.Unit, p.Type, p.Op, p.Root
	call.Dst.SetHost(p.Dst)
	call.Src.SetHost(p.Src)
	return call
}

// sign writes the terms of p in a note, and returns their first word.
func (p *Plain) sign(note []byte) uint64 {
	first, own := firstWord(p.Verb, p.Op, p.Root), termsOf(note).words()
	own[0], own[1], own[2] = first, uint64(p.Unit), uint64(p.Type)
	return first
}

// A short plain call on one host takes far fewer instructions here than by Step, to the same
// effect. Each kind of verb has a function of its own, since after a wait the processor
// cannot predict a branch on the verb.

// quickVerb is how a verb's data lies in the notes.
type quickVerb struct {
	below int // 1 more than the longest unit that is quick
	taken int // the bytes of a note before the data
	parts int // the units in a Src
	own   int // which of those is for this rank

	delay   *holdoff.Delay // before the first look at long notes, or nil
	demotes bool           // those are pushed out to the shared cache for their one reader
}

// measureQuick allows the units that staged would put whole in the notes, so that a quick call
// meets ranks that have taken the general path.
func (g *Group) measureQuick() {
	n, t := len(g.local.ranks), g.Table
	if len(g.layout.hosts) > 1 {
		return
	}
	g.scratch.inputs = make([][]byte, n)
	longest := min(noteRoom, t.mapped-1, t.firstPiece, t.piece/2)
	crowded := g.context.Engine().QuickYields() > 0
	for verb := range g.quick {
		call := Call{Shape: collective.Verb(verb)}
		q := quickVerb{taken: call.bodyStart(), parts: srcLength(call.Shape, 1, n)}
		if q.below = longest/q.parts + 1; call.split() {
			q.own = g.local.self
		}
		if n <= t.holdoffRanks {
			q.delay = new(holdoff.Delay)
		}
		q.demotes = t.demoting && !crowded && (call.Shape == collective.Reduce || n == 2 && !call.split())
		g.quick[verb] = q
	}
	g.quick[collective.Reduce].below = min(longest, max(t.whole/(n-1), alwaysWhole)) + 1
	if !crowded { // ranks that share a core nearly always have to wait
		g.briefBelow = min(longest, briefRoom) + 1
	}
}

func (g *Group) isQuick(p *Plain) bool { return p.Unit < g.quick[p.Verb].below }

// longer is Step for a plain call that is not quick.
func (g *Group) longer(ctx context.Context, p *Plain) error {
	call := p.fill(new(Call))
	if g.quick[p.Verb].below == 0 {
		return g.Step(ctx, call)
	}
	return g.byTeam(ctx, call) // after a system call each return is mispredicted, so few calls lie in between
}

// openQuickly shows this rank's input and meets. It returns where the inputs start in the
// notes, or else 0 and how the call has ended.
func (g *Group) openQuickly(ctx context.Context, p *Plain) (start int, err error) {
	q, t := &g.quick[p.Verb], g.team
	start = dataStart(q.taken, p.Unit*q.parts)
	if !g.shown {
		note := t.Note()
		switch own := q.own * p.Unit; {
		case len(p.Src) == 0:
		case q.parts > 1 && start == thirdLine: // nobody reads this rank's own part there
			vec.Copy(note[start:], p.Src[:own])
			vec.Copy(note[start+own+p.Unit:], p.Src[own+p.Unit:])
		default:
			vec.Copy(note[start:], p.Src)
		}
		p.sign(note)
		g.noted[t.Half()] = max(g.noted[t.Half()], start+len(p.Src))
		if t.Show(); q.demotes && start == thirdLine && len(p.Src) > 0 {
			vec.Demote(note[start:][:len(p.Src)])
		}
	}
	var passed bool
	if g.shown = false; start == thirdLine && q.delay != nil {
		passed = t.GlanceAfter(q.delay)
	} else {
		passed = t.Glance()
	}
	if !passed {
		if err := t.Stay(ctx, g.seq.Load()); err != nil {
			return 0, err
		}
	}
	if !allHave(t.Notes(), g.local.self, firstWord(p.Verb, p.Op, p.Root), uint64(p.Unit), uint64(p.Type)) {
		return 0, g.openAgain(ctx, p)
	}
	return start, nil
}

// openAgain follows a quick opening at which the ranks disagreed, or some offered another way.
func (g *Group) openAgain(ctx context.Context, p *Plain) error {
	call, v := p.fill(new(Call)), g.judge()
	if err := v.err(call); err != nil {
		return err
	}
	return g.staged(ctx, call)
}

// ownNote follows a meeting, when the next note has no readers left. Its lines are taken back
// from those that it had, and up to n bytes in any case.
func (g *Group) ownNote(n int) { vec.Own(g.nextNote(n)) }

// notedFade is how many bytes a turn a long note is forgotten by. A rank that waits for a short one
// prefetches the lines after its flag, and the next long one would have to win them back.
const notedFade = 16

func (g *Group) nextNote(n int) []byte {
	if noted := &g.noted[g.team.Half()]; *noted > n {
		n = *noted
		*noted -= notedFade
	}
	return g.team.Note()[:n]
}

// ownsEarly reports whether ownNote should come before the reading of the last notes. That gains
// a crossing, unless it holds the reading up.
func ownsEarly(members, start int) bool {
	return start == thirdLine && members > 2 || start < secondLine && members == 2
}

// Barrier is Step for a plain Barrier.
func (g *Group) Barrier(ctx context.Context, p *Plain) error {
	if !g.isQuick(p) {
		return g.longer(ctx, p)
	}
	start, err := g.openQuickly(ctx, p)
	if start > 0 {
		g.ownNote(start)
	}
	return err
}

// Spread is Step for a plain Bcast or Scatter.
func (g *Group) Spread(ctx context.Context, p *Plain) error {
	if !g.isQuick(p) {
		if s := g.stages[p.Verb]; s.suits(p) {
			return s.passPiece(ctx, p)
		}
		return g.longer(ctx, p)
	}
	start, err := g.openQuickly(ctx, p)
	if start == 0 {
		return err
	}
	if len(p.Dst) > 0 {
		from := p.Src
		if len(from) == 0 {
			from = g.team.Notes()[p.Root][start:]
		}
		vec.Copy(p.Dst, from[g.quick[p.Verb].own*p.Unit:][:p.Unit])
	}
	g.ownNote(start + len(p.Src))
	return nil
}

// Join is Step for a plain Gather, Allgather or Alltoall.
func (g *Group) Join(ctx context.Context, p *Plain) error {
	if !g.isQuick(p) {
		return g.longer(ctx, p)
	}
	start, err := g.openQuickly(ctx, p)
	if start == 0 {
		return err
	}
	notes := g.team.Notes()
	early := ownsEarly(len(notes), start)
	if early {
		g.ownNote(start + len(p.Src))
	}
	if len(p.Dst) > 0 {
		at := g.quick[p.Verb].own * p.Unit
		if start == thirdLine {
			g.fetchOthers(notes, start+at, p.Unit)
		}
		for member, from := range notes {
			if from = from[start:]; member == g.local.self {
				from = p.Src
			}
			vec.Copy(p.Dst[member*p.Unit:], from[at:at+p.Unit])
		}
	}
	if !early {
		g.ownNote(start + len(p.Src))
	}
	return nil
}

// Fold is Step for a plain Reduce or Allreduce.
func (g *Group) Fold(ctx context.Context, p *Plain) error {
	if !g.isQuick(p) {
		if s := g.stages[p.Verb]; s.suits(p) {
			return s.passPiece(ctx, p)
		}
		return g.longer(ctx, p)
	}
	start, err := g.openQuickly(ctx, p)
	switch {
	case start == 0:
		return err
	case g.sharesNotes(p.Unit) && p.Verb == collective.Allreduce:
		return g.foldNotes(p.Type.Kind(), p.Op, p.Dst, p.Src, start)
	}
	g.foldQuickly(p, start, 0)
	return nil
}

// FoldParts is Step for a plain ReduceScatter.
func (g *Group) FoldParts(ctx context.Context, p *Plain) error {
	if !g.isQuick(p) {
		return g.longer(ctx, p)
	}
	*partOf(g.team.Note()) = part{length: int64(len(p.Dst))}
	start, err := g.openQuickly(ctx, p)
	if start == 0 {
		return err
	}
	notes, at, total, inside := g.team.Notes(), 0, 0, int64(0)
	for member, note := range notes {
		if member == g.local.self {
			at, total = total, total+len(p.Dst)
		} else {
			other := partOf(note)
			total, inside = total+int(other.length), inside|other.inside
		}
	}
	if total != p.Unit || inside != 0 {
		if err := g.measureParts(p.fill(new(Call)), g.local.ranks, func(member int) part { return *partOf(notes[member]) }); err != nil {
			return err
		}
	}
	g.foldQuickly(p, start, at)
	return nil
}

// foldQuickly fills Dst, if there is one, from byte at of this rank's input and of the others'.
func (g *Group) foldQuickly(p *Plain, start, at int) {
	notes := g.team.Notes()
	early := ownsEarly(len(notes), start)
	if early {
		g.ownNote(start + len(p.Src))
	}
	if n := len(p.Dst); n > 0 {
		if start == thirdLine {
			g.fetchOthers(notes, start+at, n)
		}
		g.foldShown(p.Type.Kind(), p.Op, p.Dst, notes, start+at, p.Src[at:][:n])
	}
	if !early {
		g.ownNote(start + len(p.Src))
	}
}

// foldShown folds this rank's own input into dst, with as much of what each other has shown from start on.
func (g *Group) foldShown(kind elem.Kind, op elem.Op, dst []byte, shown [][]byte, start int, own []byte) {
	srcs := g.scratch.inputs[:len(shown)]
	for member, b := range shown {
		srcs[member] = b[start:][:len(own)]
	}
	srcs[g.local.self] = own
	vec.Reduce(kind, op, [][]byte{dst}, srcs)
	srcs[g.local.self] = nil
}

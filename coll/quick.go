package coll

import (
	"context"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// quickLimit returns 1 more than the longest Allreduce for which staged would put whole
// inputs in the notes, or 0 if it is not what runs g's calls.
func (g *Group) quickLimit() int {
	if g.team == nil || len(g.layout.hosts) > 1 {
		return 0
	}
	return 1 + min(noteRoom, g.Table.mapped-1, g.Table.piece, max(g.Table.whole/(len(g.local.ranks)-1), alwaysWhole))
}

// Quick is Step for a Barrier, or for an Allreduce in host memory whose arguments are good.
// For a short one it does the same as Step with fewer instructions.
func (g *Group) Quick(ctx context.Context, verb Verb, dst, src []byte, typ elem.Type, op elem.Op) error {
	if len(src) >= g.quickBelow || g.context.Troubled() || ctx.Err() != nil {
		call := plainCall(verb, dst, src, typ, op)
		return g.Step(ctx, &call)
	}
	t := g.team
	note := t.Note()
	contract.CopySmall(note[termsSize:], src)
	first, own := firstWord(verb, op), termsOf(note).words()
	own[0], own[1], own[2] = first, uint64(len(src)), uint64(typ)
	if err := t.Meet(ctx, g.seq.Load()); err != nil {
		return err
	}

	var differ uint64
	notes, srcs := t.Notes(), g.scratch.inputs
	for member, note := range notes {
		other := termsOf(note).words()
		differ |= (first ^ other[0]) | (uint64(len(src)) ^ other[1]) | (uint64(typ) ^ other[2])
		srcs[member] = note[termsSize : termsSize+len(src)]
	}
	if differ != 0 {
		call, v := plainCall(verb, dst, src, typ, op), g.judge()
		if err := v.err(&call); err != nil {
			return err
		}
		return g.staged(ctx, &call)
	}
	if len(src) > 0 {
		result := g.scratch.result[:]
		result[0] = dst
		vec.Reduce(typ.Kind(), op, result, srcs)
		result[0] = nil
	}
	return nil
}

func plainCall(verb Verb, dst, src []byte, typ elem.Type, op elem.Op) Call {
	return Call{Verb: verb, Shape: verb, Dst: contract.Host(dst), Src: contract.Host(src), Unit: len(src), Type: typ, Op: op}
}

package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
)

// On one host a Varied takes one meeting. A note holds a heading, and then a sheet, unless
// that needs the rank's scratch memory. A sheet is an entry for each different part that
// the rank has, then the parts themselves. Those that are too long follow as messages,
// which copy them once.

type heading struct {
	balance   uint64
	inScratch bool
}

// entry places a part in its sheet, at 0 if it follows as a message.
type entry struct{ length, at int64 }

const headingSize, entrySize = 16, 16

// offered returns the different parts that this rank has for others.
func (v *Varied) offered(self int) []contract.Buffer {
	switch {
	case v.Shape == collective.Gather:
		return v.Src[v.Root:][:1]
	case v.Shape == collective.Allgather:
		return v.Src[:1]
	case v.Shape == collective.Scatter && self != v.Root:
		return nil
	}
	return v.Src
}

func (g *Group) varyStaged(ctx context.Context, v *Varied) error {
	own, err := g.writeSheet(v)
	if err != nil {
		return err
	}
	if _, err := g.open(ctx, &Call{Verb: v.Verb, Shape: collective.Barrier, Root: v.Root}, wayData, 0); err != nil {
		return err
	}
	var balance uint64
	for rank := range v.lengths {
		balance += headingOf(g.noteOf(rank)).balance
		if v.Make != nil {
			e, _ := g.entryFrom(v, rank)
			v.lengths[rank] = int(e.length)
		}
	}
	if balance != 0 {
		return g.explain(ctx, v)
	}
	if err := g.prepare(v); err != nil {
		return err
	}
	for step := 1; step < len(v.lengths); step++ {
		rank := g.local.at(step)
		if v.Src[rank].Len > 0 && own[min(rank, len(own)-1)].at != 0 {
			v.Src[rank] = contract.Buffer{}
		}
		if v.Dst[rank].Len == 0 {
			continue
		}
		if e, sheet := g.entryFrom(v, rank); e.at != 0 {
			if err := transfer(v.Dst[rank], contract.Host(sheet[e.at:][:e.length])); err != nil {
				return err
			}
			v.Dst[rank] = contract.Buffer{}
		}
	}
	return g.varyDirectly(ctx, v)
}

func headingOf(note []byte) *heading { return &elem.FromBytes[heading](note[termsSize:])[0] }

// writeSheet fills this rank's note and sheet, and returns its entries.
func (g *Group) writeSheet(v *Varied) ([]entry, error) {
	self := g.local.self
	parts := v.offered(self)
	stays := func(i int) bool { // this rank's part for itself
		return len(parts) > 1 && i == self || v.Shape == collective.Gather && self == v.Root
	}
	short := func(i int) bool {
		if parts[i].Space != nil {
			return !stays(i) && parts[i].Len <= g.Table.relayed
		}
		// Several readers make up for the copy into the sheet.
		return !stays(i) && (parts[i].Len < g.Table.movedPart || v.Shape == collective.Allgather && len(v.Src) > 2)
	}
	at := len(parts) * entrySize
	needed := at
	for i := range parts {
		if short(i) {
			needed += parts[i].Len
		}
	}
	note := g.note()
	sheet := note[termsSize+headingSize:]
	*headingOf(note) = heading{v.balance(self), needed > len(sheet)}
	if needed > len(sheet) {
		sheet = g.team.Scratch()
	}
	entries := elem.FromBytes[entry](sheet[:at])
	for i, part := range parts {
		if entries[i] = (entry{length: int64(part.Len)}); short(i) && at+part.Len <= len(sheet) {
			if err := transfer(contract.Host(sheet[at:][:part.Len]), part); err != nil {
				return nil, err
			}
			entries[i].at, at = int64(at), at+part.Len
		}
	}
	return entries, nil
}

// entryFrom returns the entry of a rank's part for this one, and the sheet that it is on.
func (g *Group) entryFrom(v *Varied, rank int) (entry, []byte) {
	if v.Shape == collective.Gather && g.local.self != v.Root || v.Shape == collective.Scatter && rank != v.Root {
		return entry{}, nil
	}
	note := g.noteOf(rank)
	sheet := note[termsSize+headingSize:]
	if headingOf(note).inScratch {
		sheet = g.team.Scratches()[rank]
	}
	if v.Shape == collective.Gather || v.Shape == collective.Allgather {
		return elem.FromBytes[entry](sheet)[0], sheet
	}
	return elem.FromBytes[entry](sheet)[g.local.self], sheet
}

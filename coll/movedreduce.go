package coll

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/spare"
)

// A long reduction in ordinary memory can do without shared memory: each rank copies its
// share of every input out of the other processes, folds it, and copies the result into
// theirs while it is still in the cache.

// reduceMoved runs a reduction whose keys have been read. It reports false, on every rank,
// if it has to be staged instead.
func (g *Group) reduceMoved(ctx context.Context, call *Call) (bool, error) {
	inPlace := slices.ContainsFunc(g.scratch.keys, func(k key) bool { return k.inPlace })
	if inPlace && call.Shape != collective.Allreduce {
		return false, nil // mend could not make up for a refusal
	}
	end, err := g.foldMoved(call)
	binary.LittleEndian.PutUint64(g.team.Note()[8:], uint64(end))
	if done, err := g.settle(err); done || err != nil || !inPlace {
		return done, err
	}
	return g.mend(ctx, call)
}

// movedShare returns the bounds of what a member folds.
func (g *Group) movedShare(call *Call, member int) (lo, hi int) {
	n := len(g.local.ranks)
	if call.Shape == collective.ReduceScatter {
		return g.result(call, member)
	}
	if call.Shape == collective.Reduce && n == 2 { // the root has half the copies to make for each byte
		_, cut := share(call.Unit, 3, 0)
		if call.Unit < g.Table.firstPiece { // not worth two more system calls
			cut = 0
		}
		if member == call.Root {
			return cut, call.Unit
		}
		return 0, cut
	}
	return share(call.Unit, n, member)
}

// foldMoved does this rank's share, and returns where the results in its own Dst end. From
// there on, the share is untouched in every rank's buffers.
func (g *Group) foldMoved(call *Call) (end int, err error) {
	self, n, keys := g.local.self, len(g.local.ranks), g.scratch.keys
	lo, last := g.movedShare(call, self)
	if lo == last {
		return last, nil
	}
	// The next member's input lands where the result goes, unless that holds this rank's own.
	piece, landed := min(g.Table.movedPiece, max(movedRoom/n&^63, 64)), call.receives(self) && !call.inPlace()
	var room contract.Buffer
	if !landed || n > 2 {
		memory := spare.Borrow(n * piece)
		defer spare.Return(memory)
		room.SetHost(*memory)
	}
	first, _ := g.result(call, self)
	for next := g.local.after(1); lo < last; {
		hi := min(lo+piece, last)
		var result contract.Buffer
		if call.receives(self) {
			result.SetHost(call.Dst.Bytes()[lo-first : hi-first])
		} else {
			result.SetHost(room.Bytes()[next*(hi-lo):][:hi-lo])
		}
		slot := func(member int) []byte {
			if member == next && landed {
				return result.Bytes()
			}
			return room.Bytes()[member*(hi-lo):][:hi-lo]
		}
		for i := 1; i < n; i++ { // each starts elsewhere, since the kernel locks the page tables
			other := g.local.after(i)
			if err := g.Host.Pull(g.worldRank(other), keys[other].src, lo, contract.Host(slot(other))); err != nil {
				return lo, g.reaching(other, err)
			}
		}
		g.local.foldInputs(call, result.Bytes(), n, call.Src.Bytes()[lo:hi], slot)
		for i := 1; i < n && call.Shape != collective.ReduceScatter; i++ {
			if other := g.local.after(i); call.receives(other) {
				if err := g.Host.Push(g.worldRank(other), keys[other].dst, lo, result); err != nil {
					return hi, g.reaching(other, err)
				}
			}
		}
		lo = hi
	}
	return last, nil
}

// mend finishes an Allreduce in place after a refusal, when results may have overwritten
// inputs. Each rank broadcasts the results that it has, and the rest of its share is staged.
// If there are no results it reports false, since all can be staged at once.
func (g *Group) mend(ctx context.Context, call *Call) (bool, error) {
	ends, begun := g.scratch.offsets[:0], false
	for member := range g.local.ranks {
		lo, _ := g.movedShare(call, member)
		end := int(binary.LittleEndian.Uint64(g.noteOf(member)[8:]))
		ends, begun = append(ends, end), begun || end > lo
	}
	if g.scratch.offsets = ends; !begun {
		return false, nil
	}
	for member, end := range ends {
		lo, hi := g.movedShare(call, member)
		results, rest := Call{Verb: call.Verb, Shape: collective.Bcast, Unit: end - lo, Type: call.Type, Root: member}, *call
		if member == g.local.self {
			results.Src = call.Dst.Slice(lo, end)
		} else {
			results.Dst = call.Dst.Slice(lo, end)
		}
		rest.Dst, rest.Src, rest.Unit = call.Dst.Slice(end, hi), call.Src.Slice(end, hi), hi-end
		if err := g.staged(ctx, &results); err != nil {
			return false, err
		}
		if err := g.staged(ctx, &rest); err != nil {
			return false, err
		}
	}
	return true, nil
}

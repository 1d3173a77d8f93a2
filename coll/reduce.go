package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/spare"
)

// reduceInOrder is any reduction among the ranks of one host, by messages. Each member
// collects one share of every input and folds them in rank order, as they would be in
// shared memory; then the results go where they are wanted.
func (p party) reduceInOrder(ctx context.Context, call *Call) error {
	n := len(p.ranks)
	if n == 2 && (call.Shape == collective.Reduce || call.Shape == collective.Allreduce && p.shareWindow(call) > 1) {
		return p.reduceByTree(ctx, call) // which for two is the same order
	}
	longest, batch := call.Unit, p.Table.batch
	if call.Shape == collective.ReduceScatter {
		longest, batch = 0, max(batch/n&^63, 64)
		for member := range n {
			lo, hi := p.result(call, member)
			longest = max(longest, hi-lo)
		}
	}
	for start := 0; start < longest; start += batch {
		err := p.reduceBatch(ctx, call, func(member int) (lo, hi int) {
			if call.Shape == collective.ReduceScatter {
				lo, hi = p.result(call, member)
				return min(lo+start, hi), min(lo+start+batch, hi)
			}
			lo, hi = share(min(batch, longest-start), n, member)
			return start + lo, start + hi
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// shareWindow returns to how many members a share is sent at once. Long ones go to one at a time,
// so that they are read while in the cache.
func (p party) shareWindow(call *Call) int {
	share := max(min(call.Unit, p.Table.batch)/len(p.ranks), 1)
	if share > p.Table.atOnce {
		return 1
	}
	return min(p.Table.inFlight/share, p.Table.window)
}

func (p party) reduceBatch(ctx context.Context, call *Call, bounds func(member int) (lo, hi int)) error {
	n, dst, src := len(p.ranks), call.Dst.Bytes(), call.Src.Bytes()
	lo, hi := bounds(p.self)
	room := spare.Borrow(n * (hi - lo))
	defer spare.Return(room)
	slot := func(member int) []byte { return (*room)[member*(hi-lo):][:hi-lo] }
	window := p.shareWindow(call)
	part := func(b []byte, member int) []byte {
		lo, hi := bounds(member)
		return b[lo:hi]
	}
	shareFor := func(to int) []byte { return part(src, to) }
	if window == 1 && call.Shape == collective.Allreduce && len(shareFor(n-1)) > 0 { // the last share is the shortest
		return p.allreduceInTurns(ctx, call, part, slot)
	}
	foldInto := func(result []byte, inputs int) { p.foldInputs(call, result, inputs, src[lo:hi], slot) }
	if err := p.pairwise(ctx, window, slot, shareFor); err != nil {
		return err
	}

	result := slot(p.self)
	if call.Shape != collective.ReduceScatter && call.receives(p.self) {
		result = dst[lo:hi]
	}
	resultFor := func(int) []byte { return result }
	switch call.Shape {
	case collective.ReduceScatter:
		if first, _ := p.result(call, p.self); lo < hi {
			foldInto(dst[lo-first:hi-first], n)
		}
		return nil
	case collective.Scan, collective.Exscan:
		for member := n - 1; member >= 0 && call.receives(member); member-- {
			foldInto(slot(member), call.inputs(member, n))
		}
		place(result, slot(p.self))
		resultFor = slot
	default:
		foldInto(result, n)
	}
	return p.pairwise(ctx, window, func(from int) []byte {
		if !call.receives(p.self) {
			return nil
		}
		return part(dst, from)
	}, func(to int) []byte {
		if !call.receives(to) {
			return nil
		}
		return resultFor(to)
	})
}

// allreduceInTurns is a batch in which shares and then results go to one member at a time.
//
// In place, the results' receives are posted with the shares': no member has a result before it has all
// that it overwrites. Otherwise the shares land in dst rather than in their slots, so that the results find
// its lines in the cache. Only the place of the first result, which may well come early, is kept free.
func (p party) allreduceInTurns(ctx context.Context, call *Call, part func(b []byte, member int) []byte, slot func(member int) []byte) error {
	n, dst, src := len(p.ranks), call.Dst.Bytes(), call.Src.Bytes()
	result, shareFrom, held := part(dst, p.self), slot, 0
	if !call.inPlace() {
		held = n - 2
		shareFrom = func(from int) []byte {
			if from == p.at(-1) {
				return result
			}
			if room := part(dst, from); len(room) >= len(result) {
				return room[:len(result)]
			}
			return slot(from)
		}
	}
	p.addTurns(1, n, shareFrom, func(to int) []byte { return part(src, to) })
	for i := range p.scratch.sends {
		p.scratch.sends[i].Mode |= engine.Answered // by the result
	}
	p.addTurns(1, n, func(from int) []byte { return part(dst, from) }, func(int) []byte { return result })
	return p.swap(ctx, func() { p.foldInputs(call, result, n, part(src, p.self), shareFrom) }, held)
}

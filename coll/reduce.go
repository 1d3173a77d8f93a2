package coll

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/spare"
)

// reduceInOrder is any reduction among the ranks of one host, by messages. Each member
// collects one share of every input and folds them in rank order, as they would be in
// shared memory; then the results go where they are wanted.
func (p party) reduceInOrder(ctx context.Context, call *Call) error {
	n := len(p.ranks)
	if n == 2 && (call.Shape == collective.Allreduce || call.Shape == collective.Reduce) {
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

func (p party) reduceBatch(ctx context.Context, call *Call, bounds func(member int) (lo, hi int)) error {
	n, dst, src := len(p.ranks), call.Dst.Bytes(), call.Src.Bytes()
	lo, hi := bounds(p.self)
	room := spare.Borrow(n * (hi - lo))
	defer spare.Return(room)
	slot := func(member int) []byte { return (*room)[member*(hi-lo):][:hi-lo] }
	// Long shares go to one member at a time, so that they are read while in the cache.
	window := min(max(p.Table.inFlight*n/min(call.Unit, p.Table.batch), 1), p.Table.window)
	part := func(b []byte, member int) []byte {
		lo, hi := bounds(member)
		return b[lo:hi]
	}
	shareFor := func(to int) []byte { return part(src, to) }
	foldInto := func(result []byte, inputs int) { p.foldInputs(call, result, inputs, src[lo:hi], slot) }
	if window == 1 && call.Shape == collective.Allreduce && len(shareFor(n-1)) > 0 { // the last share is the shortest
		// The results' receives are posted with the shares'. In place too: no member has a result
		// before it has all that it overwrites.
		p.addTurns(1, n, slot, shareFor)
		p.addTurns(1, n, func(from int) []byte { return part(dst, from) }, func(int) []byte { return dst[lo:hi] })
		return p.swap(ctx, func() { foldInto(dst[lo:hi], n) })
	}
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

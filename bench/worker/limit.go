package main

import (
	"cmp"
	"slices"

	"github.com/gorun/gorun/bench/internal/bare"
	"github.com/gorun/gorun/bench/internal/loop"
)

// way is an operation as package bare does it, and what that took.
type way struct {
	op   operation
	took float64
}

func needsBare(l loop.Loop) bool { return l.Metric == loop.Bare || l.Metric == loop.Duel }

// rankWays times each bare way once, and returns them with the fastest first.
func (w *worker) rankWays(l loop.Loop, op operation) (ways []way, err error) {
	l.Metric = loop.Bare
	for _, call := range w.bare.Ways(bare.Call{Op: l.Op, Bytes: l.Bytes, Mapped: l.Alloc}) {
		op.call = func(*worker) error { return call() }
		took, err := w.checked(l, op)
		if err != nil {
			return nil, err
		}
		ways = append(ways, way{op, took})
	}
	slices.SortStableFunc(ways, func(a, b way) int { return cmp.Compare(a.took, b.took) })
	return ways, nil
}

// limit measures a loop that needsBare.
func (w *worker) limit(l loop.Loop, op operation) (float64, error) {
	ways, err := w.rankWays(l, op)
	switch {
	case len(ways) == 0:
		return 0, err
	case l.Metric == loop.Bare:
		return ways[0].took, nil
	}
	bouts := longBouts
	if l.Bytes <= shortBytes {
		bouts, l.Budget, w.warmed = shortBouts, l.Budget*longBouts/shortBouts, true
		defer func() { w.warmed = false }()
	} else {
		ways = ways[:min(len(ways), finalists)]
	}
	own, theirs := l, l
	own.Metric, theirs.Metric = loop.Time, loop.Bare
	return duel(len(ways), bouts, func(side int) (float64, error) {
		if side == len(ways) {
			return w.checked(own, op)
		}
		return w.checked(theirs, ways[side].op)
	})
}

// duel times some rivals and then one more side in turn, and returns that side's time over the
// best rival's. Neighbours in time are compared, so that a change in the machine's load cancels
// out. The best is chosen on medians, so that a lucky bout does not count.
func duel(rivals, bouts int, timeOf func(side int) (float64, error)) (gap float64, err error) {
	gaps, took := make([][]float64, rivals), make([]float64, rivals+1)
	for bout := range bouts {
		for i := range took {
			side := (i + bout) % len(took)
			if took[side], err = timeOf(side); err != nil {
				return 0, err
			}
		}
		for rival := range gaps {
			gaps[rival] = append(gaps[rival], took[rivals]/took[rival])
		}
	}
	for _, all := range gaps {
		slices.Sort(all)
		gap = max(gap, all[bouts/2])
	}
	return gap, nil
}

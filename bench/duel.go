package main

import (
	"context"
	"math"
	"slices"

	"github.com/gorun/gorun/bench/internal/loop"
)

// Two jobs differ by more than gorun differs from the bare loops. So after the rounds, each row
// that has missed a target is measured again, with both taking turns in one job.

// duelCutoffs is how many times the cutoff a duel gets, since it prints one result for many timings.
const duelCutoffs = 4

func (r row) duel() row {
	r.Metric = loop.Duel
	return r
}

// duellist returns the contestant whose worker holds the duels, or nil.
func (res *results) duellist() *contestant {
	return res.first(func(c *contestant) bool { return c.Name == gorun && c.Base == gorun })
}

// duels returns the part of each launch that needs them.
func (res *results) duels(launches []*launch) (all []*launch) {
	c, limit := res.duellist(), res.limit()
	if c == nil || limit == nil {
		return nil
	}
	inMissedMean := slices.Concat(slices.DeleteFunc(res.series(), func(s series) bool { return !res.judgeMean(c, s).missed() })...)
	for _, l := range launches {
		part := &launch{ranks: l.ranks, group: l.group}
		for _, r := range l.rows {
			timed := r.Group != groupStart && !math.IsNaN(res.ratio(c, r)*res.ratio(limit, r))
			if timed && (res.judge(c, r).missed() || slices.Contains(inMissedMean, r)) {
				part.rows = append(part.rows, r.duel())
			}
		}
		if part.rows != nil {
			all = append(all, part)
		}
	}
	return all
}

func (t *tournament) holdDuels(ctx context.Context, launches []*launch) error {
	return t.alternate(ctx, "duel", []*contestant{t.results.limit()}, t.results.duels(launches))
}

// limitOf returns the ratio that c would have on r if it were as fast as the bare loops, or NaN.
func (res *results) limitOf(c *contestant, r row) float64 {
	limit := res.limit()
	if limit == nil {
		return math.NaN()
	}
	if gap := res.find(limit, r.duel()).median(); c == res.duellist() && gap > 0 {
		return res.ratio(c, r) * gap
	}
	return res.ratio(limit, r)
}

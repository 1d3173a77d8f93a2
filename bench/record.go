package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/gorun/gorun/bench/internal/loop"
)

// record is one contestant's values for one row.
type record struct {
	Contestant string
	Row        row
	Values     []float64
	Rounds     []int  `json:",omitzero"` // of each value; older files lack them
	Failure    string `json:",omitzero"`
}

func median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// median is NaN for a record without values, as is whatever is computed from it.
func (rec *record) median() float64 {
	if rec == nil || len(rec.Values) == 0 || rec.Row.Metric == loop.Bare && rec.Values[0] == 0 {
		return math.NaN()
	}
	return median(rec.Values)
}

// over returns how many times other's value rec's is. Neighbours in time are compared, since two
// medians may each come from another state of the machine.
func (rec *record) over(other *record) float64 {
	whole := rec.median() / other.median()
	if math.IsNaN(whole) || len(rec.Rounds) != len(rec.Values) || len(other.Rounds) != len(other.Values) {
		return whole
	}
	rounds := rec.Rounds
	if len(other.Rounds) > len(rounds) {
		rounds = other.Rounds
	}
	ratios := make([]float64, len(rounds))
	for i, round := range rounds {
		ratios[i] = rec.near(round) / other.near(round)
	}
	return median(ratios)
}

// near returns the value of a round, or of the nearest that has one.
func (rec *record) near(round int) float64 {
	distance := func(r int) int { return max(r-round, round-r) }
	nearest := slices.MinFunc(rec.Rounds, func(a, b int) int { return cmp.Compare(distance(a), distance(b)) })
	return rec.Values[slices.Index(rec.Rounds, nearest)]
}

package main

import "testing"

func TestRatiosComeFromNeighbouringRounds(t *testing.T) {
	// The machine becomes three times slower between the two contestants' turns in round 2.
	all := []int{0, 1, 2, 3, 4}
	ours := &record{Values: []float64{1, 1, 3, 3, 3}, Rounds: all}
	for name, c := range map[string]struct {
		peer record
		want float64
	}{
		"every round":   {record{Values: []float64{2, 2, 2, 6, 6}, Rounds: all}, 2},
		"some rounds":   {record{Values: []float64{2, 6}, Rounds: []int{0, 3}}, 2},
		"an older file": {record{Values: []float64{2, 2, 2, 6, 6}}, 2.0 / 3},
	} {
		if got, back := c.peer.over(ours), ours.over(&c.peer); got != c.want || back != 1/c.want {
			t.Errorf("%s: the ratio is %v and its inverse %v, want %v", name, got, back, c.want)
		}
	}
}

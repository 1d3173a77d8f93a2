package main

import (
	"slices"
	"testing"
	"time"
)

func TestASlowRowsRoundsAreSpreadOverTheRun(t *testing.T) {
	for cost, want := range map[time.Duration][]int{
		10 * time.Millisecond:  {0, 1, 2, 3, 4, 5, 6, 7, 8, 9},
		300 * time.Millisecond: {0, 3, 6, 9},
		500 * time.Millisecond: {0, 5},
		5 * time.Second:        {0},
	} {
		match := tournament{
			options: &options{rounds: 10, rowTime: time.Millisecond, patience: time.Second},
			spent:   map[*record]time.Duration{},
		}
		var played []int
		for rec, round := new(record), 0; round < match.rounds; round++ {
			if !match.sitsOut(rec, round) {
				played = append(played, round)
				match.spent[rec] += cost
			}
		}
		if !slices.Equal(played, want) {
			t.Errorf("a row of %v played rounds %v, want %v", cost, played, want)
		}
	}
}

package main

import "testing"

func TestDuelIgnoresLoadAndLuck(t *testing.T) {
	loads, calls := []float64{1, 4, 2, 1, 8}, 0
	gap, err := duel(2, len(loads), func(side int) (float64, error) {
		bout := calls / 3
		if calls++; side == 0 && bout == 1 {
			return 1, nil // the slower rival's lucky bout
		}
		return loads[bout] * [...]float64{110, 100, 125}[side], nil
	})
	if gap != 1.25 || err != nil {
		t.Errorf("got %v and %v, want 1.25", gap, err)
	}
}

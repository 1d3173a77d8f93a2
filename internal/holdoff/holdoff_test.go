package holdoff

import "testing"

// settle makes many waits for a flag that comes after this many turns, and returns how many of the
// last hundred looked too early.
func settle(d *Delay, arrival int) (early int) {
	const waits, turnsALook = 1000, 8
	for wait := range waits {
		misses := max(arrival-d.turns+turnsALook-1, 0) / turnsALook
		if d.Learn(misses); misses > 0 && wait >= waits-100 {
			early++
		}
	}
	return early
}

func TestTheDelayFollowsTheFlag(t *testing.T) {
	var d Delay
	for _, arrival := range []int{300, 100, 480} {
		if early := settle(&d, arrival); early != 20 || d.turns < arrival-turnsDown || d.turns > arrival+turnsUp {
			t.Errorf("for a flag after %d turns: a delay of %d, and %d%% of looks early", arrival, d.turns, early)
		}
	}
}

func TestTheDelayIsBoundedAndEndsWhereItIsUseless(t *testing.T) {
	for _, c := range []struct{ arrival, want int }{{0, 0}, {mostTurns + 100, mostTurns}, {100_000, 0}} {
		d := Delay{turns: 200}
		if settle(&d, c.arrival); d.turns != c.want {
			t.Errorf("for a flag after %d turns: a delay of %d, want %d", c.arrival, d.turns, c.want)
		}
	}
}

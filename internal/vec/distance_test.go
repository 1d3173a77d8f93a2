package vec

import "testing"

func TestAGaugeChangesItsMindOnTheSecondMeasurement(t *testing.T) {
	var g Gauge
	for i, step := range []struct {
		uses          int // until it is due
		measured, far bool
	}{
		{1, true, false}, {1, false, false}, {gaugeEvery, true, false}, {1, true, true},
		{gaugeEvery, true, true}, {gaugeEvery, false, true}, {1, false, false},
	} {
		uses := 1
		for !g.Due() {
			uses++
		}
		if g.Note(step.measured); uses != step.uses || g.Far != step.far {
			t.Fatalf("step %d came after %d uses and left %v, want %+v", i, uses, g.Far, step)
		}
	}
}

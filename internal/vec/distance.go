package vec

import (
	"sync/atomic"
	"time"
)

// FarLine is the time that a cache line takes to cross between cores which count as far
// apart. On Zen 3 it takes 45 ns if they share their last cache, and 150 ns if not.
const FarLine = 100 * time.Nanosecond

// gaugeEvery is how many uses of a Gauge go to one measurement, which takes under a
// microsecond. A virtual machine's cores are moved about, so one is not enough.
const gaugeEvery = 32

// Trail is shared memory by which one core times its distance from another. Its lines are
// two apart, since processors fetch them in pairs. The first holds a mark, which picks the
// others, so that no prefetcher learns them. What is in it orders nothing.
type Trail [trailLines]struct {
	mark atomic.Uint64
	_    [120]byte
}

// trailLines is prime, so the steps of one mark lead to different lines.
const trailLines = 31

var trailSteps = [...]uint64{1, 12, 5, 22}

func (t *Trail) at(step, mark uint64) *atomic.Uint64 {
	return &t[step*(1+mark%(trailLines-1))%trailLines].mark
}

// Lay brings t into this core's cache. Each time should have another mark.
func (t *Trail) Lay(mark uint64) {
	for _, step := range trailSteps {
		Publish(t.at(step, mark), mark)
	}
	Publish(&t[0].mark, mark)
}

var epoch = time.Now()

// Follow returns how long a line of t takes to arrive, and the mark that it was laid with.
func (t *Trail) Follow() (each time.Duration, mark uint64) {
	mark = t[0].mark.Load()
	began, next := time.Since(epoch), mark
	for _, step := range trailSteps {
		next = t.at(step, next).Load() // so each load waits for the last
	}
	return (time.Since(epoch) - began) / time.Duration(len(trailSteps)), mark
}

// Gauge says whether a core is far away. It starts by saying no.
type Gauge struct {
	Far   bool
	doubt bool // the last measurement disagreed
	rest  int  // uses until the next
}

// Due counts a use, and reports whether it is time to measure.
func (g *Gauge) Due() bool {
	g.rest--
	return g.rest < 0
}

// Note takes a measurement. One may have met an interrupt or a page fault, so it takes two
// in a row to change the verdict.
func (g *Gauge) Note(far bool) {
	if g.doubt = far != g.Far && !g.doubt; !g.doubt {
		g.Far, g.rest = far, gaugeEvery-1
	}
}

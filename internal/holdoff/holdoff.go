// Package holdoff delays the first look at a flag that another core is about to write. A look that
// comes too early takes the cache line from its writer, and then it has to cross twice more.
//
// That pays between ranks in lockstep. Where they drift by more than a crossing, the last one
// waits for nothing.
package holdoff

// Delay follows the waits so far. The zero Delay is none.
type Delay struct {
	turns int // of an empty loop, about a cycle each
}

const (
	// mostTurns is about two crossings between distant cores.
	mostTurns = 512
	// The delay settles where one look in five is early.
	turnsUp, turnsDown = 16, 4
	// nearlyLooks is how many more looks, some hundreds of nanoseconds, still count as just early.
	nearlyLooks = 96
)

// Wait lets the delay pass.
func (d *Delay) Wait() {
	for turns := d.turns; turns > 0; {
		turns--
	}
}

// Learn takes how many looks after Wait were in vain.
func (d *Delay) Learn(misses int) {
	switch {
	case misses == 0:
		d.turns = max(d.turns-turnsDown, 0)
	case misses <= nearlyLooks:
		d.turns = min(d.turns+turnsUp, mostTurns)
	default:
		d.turns /= 4
	}
}

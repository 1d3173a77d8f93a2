package bare

// holdoff delays the first look at a flag that another core is about to write. A look that
// comes too early takes the cache line from its writer, and then it has to cross twice more.
// The delay follows the waits so far. It pays only between calls that come back to back.
type holdoff struct {
	on    bool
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

func (h *holdoff) wait() {
	for turns := h.turns; h.on && turns > 0; {
		turns--
	}
}

// learn takes how many looks after wait were in vain.
func (h *holdoff) learn(misses int) {
	switch {
	case misses == 0:
		h.turns = max(h.turns-turnsDown, 0)
	case misses <= nearlyLooks:
		h.turns = min(h.turns+turnsUp, mostTurns)
	default:
		h.turns /= 4
	}
}

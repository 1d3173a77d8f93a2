package gpu

const (
	// smallestSlot is the least that a slab gives to one slice. The vendors align as much.
	smallestSlot = 256

	// smallestTable is the least memory for a batch's list of runs. To make it larger waits for
	// the whole device, so it starts with room for thousands.
	smallestTable = 256 << 10

	// witnessSize is what a GPU must copy within a peer's memory to be trusted: a few blocks' work.
	witnessSize = 16 << 10

	// smallestStage is the least pinned buffer made. Larger ones are powers of two,
	// so that a few serve every length.
	smallestStage = 4 << 10

	// smallestScratch is the least scratch buffer made: what every driver exports without harm.
	smallestScratch = 2 << 20

	// idleLoans bounds the bytes of pinned memory, and those of scratch memory, that a context
	// keeps for reuse. To allocate either costs far more than a copy, but the program cannot use what is kept.
	idleLoans = 256 << 20

	// bouncePiece is the step of a copy through the host: long enough to hide the
	// two waits of each step.
	bouncePiece = 4 << 20

	// fillSeed is how much of a long pattern comes from the host before the device
	// doubles it: about what one queued copy moves in its fixed cost.
	fillSeed = 64 << 10
)

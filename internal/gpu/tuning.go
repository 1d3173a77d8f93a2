package gpu

const (
	// reduceThreads is the size of a reduction's blocks: a multiple of every
	// vendor's wavefront, and within every OpenCL GPU's limit.
	reduceThreads = 256

	// reduceBlocks bounds a reduction's grid. It fills the largest GPU many times
	// over, and keeps the count of threads within the 32 bits that HIP allows.
	reduceBlocks = 1 << 16

	// recentAllocations is how many of gorun's own allocations are found without the driver,
	// which takes 0.3 µs: the buffers of a few calls.
	recentAllocations = 8

	// smallestStage is the least pinned buffer made. Larger ones are powers of two,
	// so that a few serve every length.
	smallestStage = 4 << 10

	// idleStages bounds the pinned bytes that a context keeps for reuse. Pinning
	// costs far more than a copy, but pinned memory is lost to the whole host.
	idleStages = 256 << 20

	// bouncePiece is the step of a copy through the host: long enough to hide the
	// two waits of each step.
	bouncePiece = 4 << 20

	// fillSeed is how much of a long pattern comes from the host before the device
	// doubles it: about what one queued copy moves in its fixed cost.
	fillSeed = 64 << 10
)

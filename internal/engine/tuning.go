package engine

import "time"

// Limits that users may rely on.
const (
	// Budget is the memory that a rank spends on small messages that it has not
	// received yet. Each sender has an equal share, and at least MinShare.
	Budget   = 64 << 20
	MinShare = 256 << 10

	// EnvelopeCost is what each such message costs beyond its body.
	EnvelopeCost = 192

	// ContextCost, and a byte for each rank, is what a Start costs at a peer that has yet to
	// reach it, for each level of its nesting.
	ContextCost = 768

	// RendezvousCap is the number of unmatched sends beyond the budget that one rank
	// may have announced to another.
	RendezvousCap = 1 << 20

	// MaxTag is the greatest tag.
	MaxTag = 1<<31 - 1

	// MaxNesting is how deep Start may nest: a context's lineage must fit a frame.
	MaxNesting = 256
)

const (
	// eagerInFlight is how many of the longest eager messages a sender's credit covers at least.
	eagerInFlight = 4

	// shortScan is how many entries matching looks through before it builds an
	// index. Up to here a scan is cheaper than a map.
	shortScan = 8

	// poolSize bounds each free list: enough for the messages that a program has in flight.
	poolSize = 256

	// pooledBody is the longest body that a free frame or unexpected message keeps.
	pooledBody = 16 << 10

	// mostBorrowed bounds the longer bodies of the user's unexpected messages that make no garbage.
	mostBorrowed = 2 << 20

	// longestCause is the most text that a revocation carries, in one frame with the longest lineage.
	longestCause = 2000

	// handleBatch is how many handles are allocated at once.
	handleBatch = 128

	// lastingContext is the number of batches of requests in a row after which their context is
	// taken to be the program's, and not one step's.
	lastingContext = 16

	// shortSweep is how many goals or tasks a poll looks at.
	shortSweep = 16

	// surelyMade is the longest message that gets a new buffer without a look at the
	// host's memory. One longer than that memory is refused, or it would end the process.
	surelyMade = 64 << 20

	// workerCopy is the shortest copy within a host that is worth waking a thread on a spare core.
	workerCopy = 1 << 20

	// longCopy is the longest copy that a waiting call makes for another request. Longer ones
	// would delay its own return noticeably.
	longCopy = 4 << 20

	// reducingFragment is the longest frame that is combined as it lands, so that it
	// is still in the second-level cache by then.
	reducingFragment = 512 << 10

	// stagePiece is the unit in which device memory passes through pinned memory:
	// long enough to hide the driver's cost for a copy.
	stagePiece = 2 << 20

	// flushFrames and drainRounds bound the work done under the lock at one time.
	flushFrames = 32
	drainRounds = 16
)

// How a call waits. Waking a parked rank takes about 40 µs.
const (
	// spinTime is spent without a system call by a rank that has a core of its own.
	spinTime = 100 * time.Microsecond

	// yieldTime is when it parks: the wake-up then adds 2% at most.
	yieldTime = 2 * time.Millisecond

	// mostYields is how often a rank that shares its core hands it over before
	// it parks. Time is no measure there, since the others' turns fill it.
	mostYields = 200

	// oversubscribedTime ends those sooner where each takes long, as with 100 ranks to a core.
	// A wake-up is nothing beside it, and the hang report describes only what has parked.
	oversubscribedTime = 250 * time.Millisecond

	// goschedEvery is how often a yielding call lets other goroutines have its
	// processor. More often would keep the scheduler's idle threads awake.
	goschedEvery = 200 * time.Microsecond

	// inlineLooks is how often a call looks for its frames with the lock held: for a few microseconds,
	// which is about as long as another goroutine spins for a mutex before it parks. One look at every
	// sender counts as anySourceLook.
	inlineLooks   = 1024
	anySourceLook = 8

	// inlineRequests is the most requests that a wait looks at one by one, and frames that it reads for each.
	inlineRequests = 128

	// otherLinksEvery is how many receives from any source go to one that polls every link.
	otherLinksEvery = 17

	// sharedWaits is for how many waits a rank goes on giving way after several goroutines have waited at once.
	sharedWaits = 32

	// sweepEvery is how often a wait polls without cause, for the goals and tasks of others.
	sweepEvery = 10 * time.Microsecond

	// pauseEvery is how many looks go to one pause, which is as long as several, and clockEvery
	// how many to one look at the clock.
	pauseEvery = 8
	clockEvery = 64

	// barrierSpins is how often a barrier looks for its members before it calls Await: for about
	// as long as the first ranks of two hosts take to talk.
	barrierSpins = 2048

	// barrierYields takes the place of barrierSpins for a rank that shares its core. A barrier needs
	// one or two turns round the others, and whatever runs after a change of process runs cold.
	barrierYields = 4

	// patience is how long a barrier waits before it asks the absent ranks whether
	// they have closed the communicator.
	patience = 50 * time.Millisecond

	// eventSleep spaces the polls of a GPU that has finished nothing for yieldTime.
	eventSleep = 100 * time.Microsecond

	// leavingTime is how often Close looks whether another goroutine has left its collective.
	leavingTime = time.Millisecond

	// explanationTime is how long the loss of a connection waits for the launcher to say how the peer ended.
	explanationTime = 200 * time.Millisecond

	// minorityTime is how long a rank without a launcher waits, in an agreement, to hear that enough of the
	// silent ranks have died. A dead rank's connections close before the news of it has gone round.
	minorityTime = 3 * time.Second

	// lingerTime bounds the wait for goodbyes to leave, which a stopped peer blocks.
	lingerTime = time.Second
)

package shm

import (
	"math"
	"time"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/machine"
)

// streamedCopy is the length below which a message from a sender that is polling goes through
// the queue, unless a contest says otherwise. Two copies at the same time then beat the
// kernel's pinning of pages.
var streamedCopy = [...]int{
	machine.Intel: 0, machine.Skylake: 96 << 10, machine.Other: 256 << 10, machine.Zen3: 4 << 20, machine.Zen5: math.MaxInt,
}[machine.Processor()]

// uncachedCopy is the length from which one side's part of a mapped message is written past the
// cache, which it would only flush. That has been measured to pay only on Intel's newer processors.
var uncachedCopy = [...]int{
	machine.Intel: 8 << 20, machine.Skylake: math.MaxInt, machine.Other: math.MaxInt, machine.Zen3: math.MaxInt, machine.Zen5: math.MaxInt,
}[machine.Processor()]

// answerEarly says that a cache line takes as long to come back from its poller as a program
// takes from a receive to its next send. Elsewhere the poller would have it again by then.
var answerEarly = machine.Processor() != machine.Skylake && machine.Processor() != machine.Other

// holdsOff says that an asker which polls at once would take that line back even so. Only Zen 3 has been measured.
var holdsOff = machine.Processor() == machine.Zen3

// ownAhead is how many cells ahead a sender starts to take a cache line over, so that a run of
// messages does not wait for each in turn. On Intel's newer processors and Zen 3 the receiver's own
// fetching ahead takes back a line that has been asked for much sooner.
var ownAhead = [...]uint64{
	machine.Intel: 2, machine.Skylake: 4, machine.Other: 4, machine.Zen3: 2, machine.Zen5: 4,
}[machine.Processor()]

// demoted is the longest question that its sender pushes out of its own cache while it waits for the answer.
// The reader of a longer one overtakes that.
var demoted = map[bool]int{true: 1 << 10}[machine.Demotes()]

const (
	cells, inlineSize = contract.Cells, contract.InlineSize

	// bodySize is the longest frame, so a piece of a stream stays in the first-level
	// cache while it is copied.
	bodySize = 16 << 10

	// eagerSize is the longest message that is copied twice rather than once: up to
	// here the second copy is cheaper than the system call.
	eagerSize = 16 << 10

	// scratchSize is a seat's memory for collectives: two halves, which together outlast a
	// reader's second-level cache, and as much again as one for trays. Only what is used takes up memory.
	scratchSize = 3 << 20

	// dividedCopy is the length from which a sender that is only waiting copies half.
	// Below it, asking takes as long as the half.
	dividedCopy = 16 << 10

	// warmLaps is how often streams go round a queue before they have touched its pages, since
	// their other frames take cells in between.
	warmLaps = 4

	// rawCopy is the longest copy between processes that keeps Go's processor, and so
	// can hold up the collector.
	rawCopy = 1 << 20

	// longestCopy is what one system call is asked for: Linux stops short of 2 GiB.
	longestCopy = 1 << 30

	// mappings bounds the peers' allocations that stay mapped while not in use.
	mappings = 1024

	// pollCells bounds one poll.
	pollCells = 64

	// pauseEvery is how many looks at a flag go to one pause, which is as long as several.
	pauseEvery = 16

	// patientRefusals is how often a sender finds a queue full before it wakes the
	// receiver: about as long as a receiver that is polling takes to make room.
	patientRefusals = 256

	// pleadDelay is when a sender that has stopped trying does so.
	pleadDelay = time.Millisecond

	// watchEvery is how often a rank checks that the next one lives. gorun tells of a
	// death at once; this serves under other launchers.
	watchEvery = 200 * time.Millisecond

	// pidTrust is how long after a rank was seen alive its process number is taken to be
	// its own. Linux reuses one only when it has gone through all the others.
	pidTrust = time.Millisecond

	// descriptorsInFlight bounds what the first rank has sent and nobody has received,
	// which counts against its limit on open files.
	descriptorsInFlight = 512

	// maxRanks keeps the allocation ranges within a file's size.
	maxRanks = 4096
)

package main

import "time"

// bench/twin/twin.c repeats these values.
const (
	// The data repeats with this period, a prime so that a block out of place shows,
	// and short so that writing it stays clear of the stores that bypass the cache.
	period = 1009
	// Sets each rank's data apart. Sums of such small integers are exact in float32.
	rankShift = 37

	// Messages in flight when the message rate is measured.
	window = 64

	// Ranks start this long after the last has arrived, by when all know the instant.
	// Otherwise the order in which a barrier releases them would be measured too.
	lead = 20 * time.Microsecond

	minSamples = 3       // the fewest that have a median
	maxSamples = 1 << 16 // more add nothing to a 99th percentile
	// Calls that run back to back are timed in about this many batches, so that
	// one interruption does not move the median.
	samplesPerBudget = 8

	// MPICH and gorun change algorithm after a few calls, all sides connect on first use, and
	// the pages of a queue are first touched as its cells come round.
	warmCalls = 256
	// Longer calls get only as many as move this much.
	warmBytes = 64 << 20
	// The first calls may be slow only for their page faults.
	leastWarmCalls = 3

	// Some tens of milliseconds: longer than the transfers that it should hide.
	computeSteps = 20_000_000

	// Long enough that the spinning before a rank sleeps is a small part.
	idleTime = time.Second

	// More than the requests of a row take.
	heapPages = 8192

	// Makes an allocation in one call of a hundred visible.
	allocCalls = 100
	// Objects that each cycle of the busy collector has to mark.
	liveObjects = 1 << 16
)

// In a duel, gorun and the fastest few bare ways each get so many bouts. One timing may put the
// best way second.
const finalists, longBouts = 2, 5

// A busy host changes the time of a short call by half from one such bout to the next. So up to shortBytes
// all ways take part, in more bouts that share the same time, each after warmedCalls.
const shortBytes, shortBouts, warmedCalls = 2 << 10, 25, 16

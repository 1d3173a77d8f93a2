// Package contest finds out, by timing a program's own calls, whether data passes between
// processes faster round a lap of shared memory or by a bypass, such as the kernel's copy. That
// depends on the processor, the kernel, the distance between the cores, which a virtual machine
// changes, and on whose cache the program leaves its data in. Any other two ways to the same
// result can compete too.
//
// One way holds the title, and is timed now and then. The other challenges it when its
// time changes, and otherwise so seldom that this costs under 1%.
package contest

import (
	"math/bits"
	"slices"
	"time"
)

// Heat is how many calls in a row are timed. The first finds the caches as the other way has
// left them, and of the rest the median counts.
const Heat = 4

const (
	// margin is by how much a way must be slower to lose its title. One that has become slower
	// by upset, and than its rival last was, is challenged early. So is one that has become faster
	// by as much, since cores that have moved closer help shared memory most.
	margin, upset = 1.05, 1.2

	// watch is how long the holder goes untimed, so that timing short calls costs little.
	watch = 200 * time.Microsecond

	// A challenge is due after a period of calls for each one that it takes, which grows until
	// there is an upset. A challenger that takes more than twice as long waits longer in proportion.
	firstPeriod, lastPeriod = 8, 128
	mostLoss                = 16

	// A call of longCall owes little to the caches or to an interruption. So a challenger that is
	// behind by upset loses with its second.
	longCall = 500 * time.Microsecond

	// pinnings is how many calls the kernel spends on marking pages as in use. On Sapphire Rapids the
	// second of 16 MiB takes up to 1.6 times as long as those that follow.
	pinnings = 2

	// warmLoss is the most by which a challenger may have lost to be given its warm calls again.
	warmLoss = 0.5
)

// Contest is for calls of one kind and Class. It is deterministic: ranks that tell theirs
// the same take the same ways.
type Contest struct {
	// Bypass says that the next call is to take the bypass.
	Bypass bool

	challenged bool // that way is not the holder
	hasty      int  // the timed calls after which this challenge may be lost, or 0 if it takes a heat
	rest       int  // calls until the next heat
	cold       int  // calls that the first challenger makes before its heat
	warm       int  // and that shared memory makes before later ones
	due        int  // calls until the next challenge
	period     int

	// Costs, in nanoseconds a byte: the holder's last, and each way's at the last challenge.
	latest, holder, rival float64

	heat  [Heat]float64
	timed int
}

// Class returns a number that lengths within a factor of two share.
func Class(length int) int { return bits.Len(uint(length)) }

// New returns a contest that starts with the given way. Shared memory takes cold calls to touch
// its pages, and after a pause warm calls to reach its pace.
func New(bypass bool, cold, warm int) *Contest {
	if bypass {
		return &Contest{Bypass: true, rest: Heat, cold: cold, warm: warm}
	}
	return &Contest{rest: max(Heat, cold), cold: pinnings + min(warm, Heat), warm: warm}
}

// Timed reports whether the next call is for Note. Otherwise it is for Pass.
func (c *Contest) Timed() bool { return c.rest == 0 }

// Pass counts a call that was not timed.
func (c *Contest) Pass() { c.rest-- }

// Batch returns for how many calls of Note nothing that c says will change, up to Heat.
func (c *Contest) Batch() int {
	if c.timed < c.hasty {
		return c.hasty - c.timed
	}
	return Heat - c.timed
}

// Note takes the time of a call.
func (c *Contest) Note(took time.Duration, length int) {
	c.heat[c.timed] = float64(max(took, 1)) / float64(length)
	c.timed++
	var cost float64
	switch c.timed {
	case Heat:
		cost = max(min(c.heat[1], c.heat[2]), min(max(c.heat[1], c.heat[2]), c.heat[3]))
	case c.hasty:
		if cost = slices.Min(c.heat[:c.timed]); cost <= c.latest*upset {
			return
		}
	default:
		return
	}
	c.timed, c.hasty = 0, 0
	if c.challenged {
		c.judge(cost)
	} else if c.latest, c.due = cost, c.due-Heat; c.due <= 0 || cost > max(c.holder*upset, c.rival) || cost*upset < c.holder {
		c.challenge(length)
		return
	}
	c.rest = min(int(float64(watch)/(c.latest*float64(length))), c.due)
	c.due -= c.rest
}

func (c *Contest) challenge(length int) {
	c.rest, c.cold = max(c.lead(), c.cold), 0
	if c.latest*float64(length) >= float64(longCall) {
		c.hasty = max(2-c.rest, 1)
	}
	c.Bypass, c.challenged = !c.Bypass, true
}

// lead returns how many calls the challenger makes before its heat.
func (c *Contest) lead() int {
	switch {
	case c.rival > c.latest*(1+warmLoss):
		return 0
	case c.Bypass:
		return c.warm
	}
	return min(c.warm, Heat)
}

// judge ends a challenge.
func (c *Contest) judge(cost float64) {
	c.challenged, c.period = false, min(max(2*c.period, firstPeriod), lastPeriod)
	loss := min(max(cost/c.latest-1, 1), mostLoss)
	if c.latest > cost*upset { // the holder may only have been interrupted
		c.period = firstPeriod
	}
	// Shared memory that used to be far faster than the winner may only have been cold. It gets
	// a rematch at once, with its warm calls.
	record, won := c.holder, c.latest > cost*margin
	rematch := won && c.Bypass && record > 0 && cost > record*upset
	if won {
		c.latest, c.rival = cost, c.latest
	} else {
		c.Bypass, c.rival = !c.Bypass, cost
	}
	c.holder = c.latest
	if c.due = int(float64(c.period*(c.lead()+Heat)) * loss); rematch {
		c.rival, c.due = record, 0
	}
}

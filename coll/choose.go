package coll

import (
	"math"
	"math/bits"

	"github.com/gorun/gorun/coll/internal/node"
	"github.com/gorun/gorun/internal/collective"
)

// Algorithm is a way to run a step.
type Algorithm uint8

// The algorithms. docs/algorithms.md describes them.
const (
	Alone       Algorithm = iota + 1 // one rank
	Small                            // the data travels with the signature
	Pipelined                        // in segments through shared memory
	Mapped                           // zero-copy, on Alloc memory
	SingleCopy                       // zero-copy, by the kernel
	OnDevice                         // zero-copy, on device memory
	Staged                           // device memory passes through pinned memory in segments
	Direct                           // messages go straight to their ranks
	Relay                            // short blocks go by way of other ranks
	Doubling                         // each round of messages doubles the ranks that are covered
	Halving                          // the data is first scattered, and then gathered
	DeviceLanes                      // each host reduces on its devices, and only shares pass through pinned memory
	Widened                          // an average of 16-bit numbers is one of float32
)

var algorithmNames = [...]string{
	"none", "alone", "small", "pipelined", "mapped", "single copy", "on device", "staged", "direct", "relay", "doubling", "halving",
	"device lanes", "widened",
}

func (a Algorithm) String() string { return algorithmNames[min(int(a), len(algorithmNames)-1)] }

func (a Algorithm) zeroCopy() bool { return a == Mapped || a == SingleCopy || a == OnDevice }

// plan is all that decides where a step's bytes lie and travel, beyond its signature.
type plan struct {
	algorithm  Algorithm
	lanes      uint8 // how many ranks of each host carry the data between hosts, or 0
	segmentLog uint8
}

func (p plan) segment() int { return 1 << p.segmentLog }

// segmented returns a plan whose segments are at most this long.
func segmented(algorithm Algorithm, segment int) plan {
	return plan{algorithm: algorithm, segmentLog: uint8(bits.Len(uint(max(segment, cacheLine))) - 1)}
}

const cacheLine = 64

// traits are what may differ between the ranks of a step, and bears on its algorithm. If ranks choose
// differently, each takes on the traits of all, and they choose again.
type traits uint8

const (
	onHost   traits = 1 << iota // there are buffers in host memory
	onDevice                    // and in device memory
	private                     // some cannot be mapped as host memory
	refused                     // the kernel or the GPU's driver will not reach them
	inPlace                     // a result takes the place of an input that another rank reads
	dense                       // the rank has blocks for many ranks
	terse                       // its post has no room for its lengths
	fusing                      // the rank offers later calls to be fused with this one
)

// facts are what a rank knows of a step when it chooses.
type facts struct {
	pattern       collective.Name
	vector        bool
	narrowAverage bool // of 16-bit numbers
	traits        traits
	longest       int // block, or the input of a reduction
	size          int // of what the small algorithm posts: the root's if only that sends equal blocks
}

// fits reports whether the small algorithm can do with this much room. In a call with a Vector, its
// blocks arrive before the others have left, so it cannot serve in place.
func (f *facts) fits(room int) bool { return f.size <= room && (!f.vector || f.traits&inPlace == 0) }

// placement is how some ranks are connected.
type placement struct {
	ranks, hosts int
	fewest       int  // ranks on a host
	even         bool // as in Layout
	buffer, pair int  // the lengths of those of a single host's workspaces, or 0
	devices      bool // the ranks of a host may reach each other's device memory
}

// choose picks the algorithm of a step. It depends on nothing but its arguments.
func choose(t *Table, p *placement, f *facts) plan {
	switch {
	case p.ranks == 1:
		return plan{algorithm: Alone}
	case f.pattern == collective.Barrier || f.longest == 0 && !f.vector:
		return plan{algorithm: Small}
	case f.traits&(onDevice|onHost|refused) == onDevice && p.devices && p.allowsZeroCopy(f):
		return plan{algorithm: OnDevice}
	case f.narrowAverage:
		return segmented(Widened, t.DeviceRound)
	case f.traits&onDevice == 0:
	case f.vector:
		return chooseMessages(t, p, f)
	case f.traits&onHost == 0 && p.hosts > 1 && f.pattern.Reduces() && !f.pattern.Scans():
		return segmented(DeviceLanes, t.DeviceRound)
	case f.traits&onHost == 0 && f.pattern != collective.ReduceScatter:
		segment := t.DeviceSegment
		if f.pattern.Splits() || f.pattern.Joins() {
			segment /= p.ranks
		}
		// A shorter call is staged before its opening, which would leave no chance to fuse it.
		if staged := segmented(Staged, segment); f.longest > staged.segment() || f.traits&fusing != 0 {
			return staged
		}
	}
	switch {
	case p.pair > 0:
		return chooseShared(t, p, f)
	case f.pattern == collective.Allreduce && f.longest <= cacheLine,
		f.fits(p.room(t, f.pattern)) && (f.pattern != collective.ReduceScatter || p.hosts == 1):
		return plan{algorithm: Small}
	case p.hosts > 1:
		return chooseAcrossHosts(t, p, f)
	}
	return chooseMessages(t, p, f)
}

func (p *placement) allowsZeroCopy(f *facts) bool {
	overwrites := f.pattern == collective.Alltoall && f.traits&inPlace != 0
	return p.pair > 0 && !overwrites && (!f.vector || node.KeysSize(p.ranks) <= p.buffer)
}

// room returns the most that a rank may post with its signature.
func (p *placement) room(t *Table, pattern collective.Name) int {
	if p.pair > 0 {
		return p.buffer
	}
	room := t.Piggyback
	if p.hosts == 1 && p.buffer == 0 {
		room = t.PiggybackOnHost
	}
	if pattern.FromRoot() || p.reducesOnTheWay(pattern) {
		return room
	}
	return max(room/p.ranks-postOverhead, 0)
}

// relaysInLanes is false where a few ranks would have to carry the blocks of many.
func (p *placement) relaysInLanes() bool { return p.hosts > 1 && p.even }

// direct returns the most peers to which short blocks are sent directly. A relay between few hosts takes
// few rounds, and so pays for fewer peers.
func (p *placement) direct(t *Table) int {
	const manyRounds = 4
	if !p.relaysInLanes() {
		return t.Direct
	}
	return t.Direct * min(bits.Len(uint(p.hosts-1)), manyRounds) / manyRounds
}

// reducesOnTheWay reports whether the opening combines small posts, and does not just collect them.
func (p *placement) reducesOnTheWay(pattern collective.Name) bool {
	return p.hosts > 1 && (pattern == collective.Allreduce || pattern == collective.Reduce)
}

// chooseShared is for the ranks of one host that share memory.
func chooseShared(t *Table, p *placement, f *facts) plan {
	small := f.fits(t.Small)
	switch {
	case f.pattern == collective.ReduceScatter:
		small = f.longest <= 2*t.Small
	case f.pattern.Reduces():
		small = f.longest*(p.ranks-1) <= t.SmallReduction || f.longest <= cacheLine
	}
	// The kernel's copy spares a root the work that the pipeline would leave to it. It gains nothing where all
	// of many ranks are busy, and those that read the same pages would queue for their locks.
	byKernel := !f.pattern.Reduces() && (p.ranks == 2 || f.pattern == collective.Gather || f.pattern == collective.Scatter)
	switch {
	case f.longest >= t.Mapped && f.traits&private == 0 && p.allowsZeroCopy(f):
		return plan{algorithm: Mapped}
	case f.longest >= t.SingleCopy && f.traits&refused == 0 && byKernel && p.allowsZeroCopy(f):
		return plan{algorithm: SingleCopy}
	case small:
		return plan{algorithm: Small}
	case f.pattern == collective.Bcast: // several segments let the root write one while the others read the last
		return segmented(Pipelined, min(max(f.longest/8, t.LeastSegment), t.Segment/2))
	case f.pattern == collective.Allgather:
		return segmented(Pipelined, t.Segment)
	}
	return segmented(Pipelined, max(t.Segment/p.ranks, t.LeastSegment))
}

// chooseMessages is for a step in which every rank talks to any other.
func chooseMessages(t *Table, p *placement, f *facts) plan {
	switch {
	case f.pattern.Reduces():
		return segmented(Direct, t.Batch/p.ranks)
	case f.pattern == collective.Bcast:
		return plan{algorithm: doublingOrHalving(t, f.longest)}
	case f.longest > t.Relayed || p.ranks <= p.direct(t),
		f.vector && f.pattern == collective.Alltoall && f.traits&dense == 0:
		return plan{algorithm: Direct}
	}
	return plan{algorithm: Relay}
}

func doublingOrHalving(t *Table, length int) Algorithm {
	if length < t.Halving {
		return Doubling
	}
	return Halving
}

// chooseAcrossHosts is for ranks on several hosts.
func chooseAcrossHosts(t *Table, p *placement, f *facts) plan {
	length := f.longest
	switch {
	case f.pattern.Scans():
		return plan{algorithm: Doubling}
	case f.pattern.OneReader():
		return chooseMessages(t, p, f)
	case f.vector: // ranks may not know each other's lengths, and are to choose alike
		length = math.MaxInt
	case f.pattern == collective.Allgather:
		length *= p.ranks
	}
	lanes := min(max(length/t.LeastShare, 1), p.fewest, math.MaxUint8)
	// Halving cuts a segment up among the hosts, so more of them take longer ones.
	chosen := segmented(doublingOrHalving(t, length/lanes), t.LaneSegment*min(max(p.hosts/4, 1), 64))
	switch f.pattern {
	case collective.Allgather:
		chosen = segmented(Doubling, max(t.Batch/p.ranks, t.LeastShare/8))
	case collective.ReduceScatter:
		chosen.algorithm = Halving
	}
	chosen.lanes = uint8(lanes)
	return chosen
}

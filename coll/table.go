package coll

import (
	"github.com/gorun/gorun/coll/internal/node"
	"github.com/gorun/gorun/internal/cpu"
)

// Table holds the lengths, in bytes, at which one algorithm gives way to another. The algorithms
// never see it, only the plan that is made from it, which the ranks compare. Tests shrink it, so
// that small inputs cross every boundary.
type Table struct {
	// Small is the most that a rank posts in shared memory for a collective that only copies: a slot's worth.
	Small int

	// SmallReduction is the most that a rank reads of all the others, when each reduces all the
	// inputs itself. Beyond it, each reduces a chunk: a barrier more, and less to read.
	SmallReduction int

	// Segment is how much a rank writes to shared memory between two barriers. With its source and
	// what the rank reads, that should fit a second-level cache. LeastSegment is the least for each
	// reader that is worth a barrier.
	Segment, LeastSegment int

	// Mapped is the length from which Alloc memory is used in place, which costs a barrier more.
	Mapped int

	// SingleCopy is the length from which the kernel copies a block to or from a root, or between two ranks.
	// That too costs a barrier more, so it is longer than for a message.
	SingleCopy int

	// Piggyback is the most data of all ranks that travels between hosts with the signature. It has
	// to fit the least buffer of a workspace. PiggybackOnHost is the same for one host that shares no
	// memory, where each message saved is a system call.
	Piggyback, PiggybackOnHost int

	// Halving is the length from which a reduction is halved rather than swapped whole, and a broadcast is
	// scattered rather than forwarded whole: twice the rounds, for bytes that do not grow with the ranks.
	Halving int

	// LeastShare is the least that is worth a lane of its own between hosts. LaneSegment is how much
	// a lane carries at a time between a few hosts.
	LeastShare, LaneSegment int

	// Batch bounds the temporary memory of a reduction by messages, and of an Allgather across hosts.
	Batch int

	// Relayed is the longest block that is relayed through other ranks to save messages, and
	// Direct the most peers for which that saves too little. placement.direct lowers it for a few hosts.
	Relayed, Direct int

	// DeviceSegment is how much device memory passes through pinned memory at a time: long
	// enough to hide the wait for the device and the opening of each step.
	DeviceSegment int

	// DeviceRound bounds the temporary memory of a rank, where a reduction works on a copy: a lane's
	// share, calls that are packed together, or an average's float32.
	DeviceRound int

	Caching node.Caching
}

// Tuned returns the table for real jobs. Only what concerns a single host depends on its processor.
func Tuned() *Table {
	profile := cpu.Host()
	return &Table{
		Small: 2 << 10, SmallReduction: 12 << 10,
		Segment: 256 << 10, LeastSegment: 32 << 10,
		Mapped: 8 << 10, SingleCopy: max(profile.SingleCopyFrom, 64<<10),
		Piggyback: 30 << 10, PiggybackOnHost: 128 << 10,
		Halving: 64 << 10, LeastShare: 32 << 10, LaneSegment: 256 << 10,
		Batch:   1 << 20,
		Relayed: 1 << 10, Direct: 16,
		DeviceSegment: 4 << 20, DeviceRound: 64 << 20,
		Caching: node.Caching{PrefetchFrom: 8 << 10, NonTemporalFrom: profile.NonTemporalFrom},
	}
}

// Shrunk returns a table with which a few kilobytes meet every algorithm.
func Shrunk() *Table {
	return &Table{
		Small: 96, SmallReduction: 256, Segment: 512, LeastSegment: 128, Mapped: 128, SingleCopy: 1024,
		Piggyback: 256, PiggybackOnHost: 256, Halving: 384, LeastShare: 128, LaneSegment: 512, Batch: 1024,
		Relayed: 128, Direct: 2, DeviceSegment: 2048, DeviceRound: 8192,
		Caching: node.Caching{PrefetchFrom: 256, NonTemporalFrom: 4 << 10},
	}
}

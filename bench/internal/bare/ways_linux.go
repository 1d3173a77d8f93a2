package bare

import (
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

const (
	elementSize = 4
	// longestPiece is the most that the kernel copies before it is folded.
	longestPiece = 128 << 10
	// The ways that cannot win beyond these lengths are not tried.
	leastKernel, mostWhole, leastAhead, leastPast = 4 << 10, 64 << 10, 64 << 10, 4 << 20
)

// flow says how a call's data moves.
type flow struct {
	unit             int  // the bytes that one rank has for another
	root             int  // of the two below
	fromRoot, toRoot bool // only the root sends, or receives a result
	split            bool // src has a unit for each rank
	folds            bool // a rank's units are summed, and not laid side by side
	spreads          bool // the sums then go to whoever receives, side by side
	access           vec.Access
}

func (f *flow) sends(rank int) bool { return !f.fromRoot || rank == f.root }
func (f *flow) receives(rank int) bool {
	return (!f.fromRoot || rank != f.root) && (!f.toRoot || rank == f.root)
}

// srcAt returns where the unit for a rank starts, and dstAt where that from a rank does.
func (f *flow) srcAt(to int) int {
	if f.split {
		return to * f.unit
	}
	return 0
}

func (f *flow) dstAt(from int) int {
	if f.fromRoot || f.folds && !f.spreads {
		return 0
	}
	return from * f.unit
}

// flows returns how a collective can be done.
func (j *Job) flows(c Call) (all []flow) {
	share := max(c.Bytes/elementSize/j.size, 1) * elementSize
	switch c.Op {
	case "pingpong", "bcast":
		all = []flow{{unit: c.Bytes, fromRoot: true}}
	case "allgather", "alltoall":
		all = []flow{{unit: share, split: c.Op == "alltoall"}}
	case "reducescatter":
		all = []flow{{unit: share, split: true, folds: true}}
	case "allreduce", "reduce":
		toRoot, even := c.Op == "reduce", share*j.size == c.Bytes
		if even {
			all = append(all, flow{unit: share, toRoot: toRoot, split: true, folds: true, spreads: true})
		}
		if !even || c.Bytes*(j.size-1) <= mostWhole || toRoot && j.size == 2 {
			all = append(all, flow{unit: c.Bytes, toRoot: toRoot, folds: true})
		}
	}
	for _, f := range all {
		if f.access = vec.Ahead; f.folds && c.Bytes >= leastAhead && c.Bytes < leastPast {
			all = append(all, f)
		}
	}
	for i := range all {
		if c.Bytes >= leastPast {
			past := all[i]
			all[i].access, past.access = vec.Ahead, vec.Past
			all = append(all, past)
		}
	}
	return all
}

// Ways returns the ways to make a call, which are none for one that this package does not know.
func (j *Job) Ways(c Call) (all []Way) {
	if j.sockets != nil {
		return j.overTCP(c)
	}
	for _, way := range j.withinHost(c) {
		all = append(all, func() error { j.delays = false; return way() })
		if c.Bytes <= noteSize && !j.crowded {
			all = append(all, func() error { j.delays = true; return way() })
		}
	}
	return all
}

func (j *Job) withinHost(c Call) (all []Way) {
	if c.Op == "barrier" {
		return []Way{func() error { j.meet(0); return nil }}
	}
	for _, f := range j.flows(c) {
		add := func(way func(*flow) error) {
			back := f
			back.root = 1
			all = append(all, func() error {
				if err := way(&f); err != nil || c.Op != "pingpong" {
					return err
				}
				return way(&back)
			})
		}
		pair := f.fromRoot && j.size == 2
		switch {
		case c.Mapped:
			add(j.inPlace)
		case pair:
			add(func(f *flow) error { return j.streamed(f, c.Op == "pingpong") })
		default:
			for _, piece := range j.pieces(&f) {
				for _, lap := range j.laps(j.span(&f, piece)) {
					add(func(f *flow) error { return j.staged(f, piece, lap) })
				}
				if j.suitsTrays(&f, piece) {
					add(func(f *flow) error { return j.inTrays(f, piece) })
				}
			}
		}
		if !c.Mapped && j.reaches && f.unit >= leastKernel && (pair || f.split || j.size == 2 || c.Op == "allgather") {
			add(j.byKernel)
		}
		if pair && (c.Mapped || j.reaches) && f.unit >= leastKernel {
			add(func(f *flow) error { return j.byHalves(f, c.Mapped) })
		}
	}
	return all
}

// sum folds the collected sources into the collected destinations.
func (j *Job) sum(access vec.Access) {
	vec.ReduceWith(access, elem.Float32, elem.Sum, j.dsts, j.srcs)
	j.dsts, j.srcs = j.dsts[:0], j.srcs[:0]
}

// deliver copies into a result.
func (f *flow) deliver(dst, src []byte) {
	if f.access == vec.Past {
		vec.Stream(dst, src)
	} else {
		vec.Copy(dst, src)
	}
}

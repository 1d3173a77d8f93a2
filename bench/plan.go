package main

import (
	"slices"
	"time"

	"github.com/gorun/gorun/bench/internal/loop"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// Alloc memory saves a copy only for messages too large to travel in the queue.
	allocFromBytes = 64 * kib
	// Larger buffers do not stay in a core's cache, rewritten or not.
	rewriteUpToBytes = 16 * mib
	// The message rate is about messages that are sent without waiting for the receiver.
	rateUpToBytes = 4 * kib
	// Tails need many calls, and crowded ranks many time slices: they get this many times -time.
	longRow = 10
	// Ranks a CPU in the crowded rows.
	crowding = 4
)

var (
	sweepSizes  = []int{8, kib, 8 * kib, 64 * kib, mib, 16 * mib, 64 * mib}
	smallAndBig = []int{8, mib}
	collectives = []string{"allreduce", "bcast", "reduce", "allgather", "alltoall", "reducescatter"}
)

// The groups of rows that get a treatment of their own.
const (
	groupCopy    = "copy"
	groupCrowded = "crowded"
	groupMemory  = "memory"
	groupRate    = "rate"
	groupStart   = "start"
	groupTCP     = "tcp"
)

func groupNames() []string {
	return slices.Concat([]string{"pingpong", groupRate, "barrier"}, collectives,
		[]string{groupCopy, "isend", "overlap", "tail", "idle", "allocs", groupTCP, groupCrowded, groupStart, groupMemory})
}

// row is one line of the results.
type row struct {
	Group string
	Ranks int
	loop.Loop
}

// launch is a job, and the rows that it measures in turn.
type launch struct {
	ranks int
	group string // if the job is that group's alone
	rows  []row
}

// planner puts the rows that the options ask for into as few jobs as it can.
type planner struct {
	*options
	launches []*launch
}

func plan(o *options, cpus int) []*launch {
	p := planner{options: o}
	ranks := o.ranks
	if ranks == nil {
		ranks = slices.DeleteFunc([]int{2, 4, 8, 16}, func(n int) bool { return n > max(cpus, 2) })
	}
	fewRanks := ranks[:min(2, len(ranks))]

	p.sweep("pingpong", 2)
	for _, size := range p.sizesOr(8, kib) {
		if size <= rateUpToBytes {
			p.add(groupRate, 2, "rate", loop.Time, size)
		}
	}
	for _, n := range ranks {
		p.add("barrier", n, "barrier", loop.Time, 0)
		for _, op := range collectives {
			p.sweep(op, n)
		}
		p.sweep(groupCopy, n)
	}

	p.add("isend", 2, "isend", loop.Time, p.sizesOr(16*mib)...)
	for _, n := range fewRanks {
		p.add("overlap", n, "compute", loop.Time, 0)
		p.add("overlap", n, "overlap", loop.Time, p.sizesOr(16*mib)...)
	}
	p.add("idle", 2, "pingpong", loop.Idle, 8)
	p.add("allocs", 2, "pingpong", loop.Allocs, p.sizesOr(smallAndBig...)...)
	p.add("allocs", ranks[0], "allreduce", loop.Allocs, p.sizesOr(smallAndBig...)...)
	for _, n := range fewRanks {
		p.add("tail", n, "allreduce", loop.Tail, 8)
		p.add("tail", n, "allreduce", loop.TailGC, 8)
	}

	p.add(groupTCP, 2, "pingpong", loop.Time, p.sizesOr(smallAndBig...)...)
	for _, n := range fewRanks {
		p.add(groupTCP, n, "allreduce", loop.Time, p.sizesOr(mib)...)
	}
	p.add(groupCrowded, crowding*cpus, "allreduce", loop.Time, p.sizesOr(smallAndBig...)...)
	for _, n := range []int{4, 64} {
		p.add(groupStart, n, groupStart, loop.Time, 0)
	}
	for _, n := range []int{4, 64, 256} {
		p.add(groupMemory, n, "alltoall", loop.Memory, 64*kib)
	}
	return p.launches
}

func (p *planner) sizesOr(defaults ...int) []int {
	if p.sizes != nil {
		return p.sizes
	}
	return defaults
}

// sweep adds an operation at every size, on each kind of memory and input.
func (p *planner) sweep(op string, ranks int) {
	for _, memory := range p.memories {
		alloc := memory == "alloc"
		if alloc && op != "pingpong" && op != "allreduce" {
			continue
		}
		for _, input := range p.inputs {
			rewrite := input == "rewritten"
			for _, size := range p.sizesOr(sweepSizes...) {
				pointless := (alloc && size < allocFromBytes) || (rewrite && size > rewriteUpToBytes)
				if !pointless || p.sizes != nil {
					p.place(row{op, ranks, loop.Loop{Op: op, Metric: loop.Time, Bytes: size, Alloc: alloc, Rewrite: rewrite}})
				}
			}
		}
	}
}

func (p *planner) add(group string, ranks int, op string, metric loop.Metric, sizes ...int) {
	for _, size := range sizes {
		p.place(row{group, ranks, loop.Loop{Op: op, Metric: metric, Bytes: size}})
	}
}

func (p *planner) place(r row) {
	if !slices.Contains(p.rows, r.Group) || r.Ranks > p.maxRanks {
		return
	}
	r.Budget = p.budget(r.Group)
	own := ""
	if slices.Contains([]string{groupTCP, groupCrowded, groupStart, groupMemory}, r.Group) {
		own = r.Group
	}
	i := slices.IndexFunc(p.launches, func(l *launch) bool { return l.ranks == r.Ranks && l.group == own })
	if i < 0 {
		i = len(p.launches)
		p.launches = append(p.launches, &launch{ranks: r.Ranks, group: own})
	}
	p.launches[i].rows = append(p.launches[i].rows, r)
}

func (p *planner) budget(group string) time.Duration {
	switch group {
	case "tail", groupCrowded:
		return longRow * p.rowTime
	case groupCopy: // only a yardstick, and steady
		return (p.rowTime / 4).Truncate(time.Microsecond)
	}
	return p.rowTime
}

// sweeps reports whether the row is one of a series over sizes.
func (r row) sweeps() bool { return r.Group == "pingpong" || slices.Contains(collectives, r.Group) }

// Each size of a collective that is judged by its geometric mean must reach floorTarget.
const meanTarget, floorTarget = 1.5, 0.95

func (r row) judgedByMean() bool {
	return r.Group != "allreduce" && slices.Contains(collectives, r.Group)
}

// target is how many times as fast as the fastest peer gorun means to be, or 0.
func (r row) target() float64 {
	small, large := r.Bytes <= kib, r.Bytes >= 64*kib
	switch {
	case r.judgedByMean():
		return floorTarget
	case r.Group == "pingpong" && large && r.Alloc:
		return 2
	case r.Group == "pingpong" && (small || large):
		return 1.3
	case r.Group == "allreduce" && large && r.Alloc:
		return 4
	case r.Group == "allreduce" && large, r.Group == groupCrowded:
		return 2
	case r.Group == "allreduce" && small, r.Group == "barrier":
		return 1.5
	case r.Group == groupStart:
		return 10
	case r.Group == groupTCP && r.Op == "allreduce" && r.Bytes == mib:
		return 1.3
	case r.Group == groupTCP && r.Op == "pingpong", r.Group == groupRate:
		return 1
	}
	return 0
}

// ceiling is the most that gorun's value may be, where the target is not a ratio.
func (r row) ceiling() (float64, bool) {
	most, ok := map[loop.Metric]float64{loop.Idle: 2, loop.Allocs: 0}[r.Metric]
	return most, ok
}

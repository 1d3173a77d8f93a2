package comm_test

import (
	"context"
	"slices"
	"testing"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/testjob"
)

// grudgingMapper refuses every copy after the first few, as a kernel may at any time.
type grudgingMapper struct {
	contract.HostMapper
	allowed int // below zero once it has refused
}

func (m *grudgingMapper) Pull(peer int, key []byte, offset int, dst contract.Buffer) error {
	if m.allowed--; m.allowed < 0 {
		return contract.ErrRefused
	}
	return m.HostMapper.Pull(peer, key, offset, dst)
}

func (m *grudgingMapper) Push(peer int, key []byte, offset int, src contract.Buffer) error {
	if m.allowed--; m.allowed < 0 {
		return contract.ErrRefused
	}
	return m.HostMapper.Push(peer, key, offset, src)
}

func TestAReductionSurvivesARefusalAtEveryCopy(t *testing.T) {
	const ranks, length = 3, 900
	input := func(rank int) []int32 {
		x := make([]int32, length)
		for i := range x {
			x[i] = int32(i<<8 + 1<<rank)
		}
		return x
	}
	sum := make([]int32, length)
	for rank := range ranks {
		for i, x := range input(rank) {
			sum[i] += x
		}
	}
	calls := map[string]func(c *comm.Comm, dst, src []int32) (got, want []int32, err error){
		"Allreduce": func(c *comm.Comm, dst, src []int32) ([]int32, []int32, error) {
			return dst, sum, comm.Allreduce(t.Context(), c, dst, src, comm.Sum)
		},
		"ReduceScatter": func(c *comm.Comm, dst, src []int32) (got, want []int32, err error) {
			lo, hi := c.Rank()*length/ranks, (c.Rank()+1)*length/ranks
			return dst[lo:hi], sum[lo:hi], comm.ReduceScatter(t.Context(), c, dst[lo:hi], src, comm.Sum)
		},
		"Reduce": func(c *comm.Comm, dst, src []int32) ([]int32, []int32, error) {
			if c.Rank() != 0 {
				return src, input(c.Rank()), comm.Reduce(t.Context(), c, dst, src, comm.Sum, 0)
			}
			return dst, sum, comm.Reduce(t.Context(), c, dst, src, comm.Sum, 0)
		},
	}
	repeats := map[string]int{"ReduceScatter": 10} // it is staged until its first challenge
	for name, call := range calls {
		for _, inPlace := range [][]int{nil, {0}, {0, 1, 2}} {
			// run reports whether rank 1 was refused.
			run := func(allowed int) bool {
				mapper := &grudgingMapper{allowed: allowed}
				plan := fabric.Plan{HostOf: make([]int, ranks), Table: coll.Shrunk()}
				testjob.RunAltered(t, plan, func(fabrics []*fabric.Fabric) {
					mapper.HostMapper, fabrics[1].Resources.Host = fabrics[1].Resources.Host, mapper
				}, func(_ context.Context, world *comm.Comm) error {
					for range repeats[name] + 1 {
						src := input(world.Rank())
						dst := src
						if !slices.Contains(inPlace, world.Rank()) {
							dst = make([]int32, len(src))
						}
						if got, want, err := call(world, dst, src); err != nil || !slices.Equal(got, want) {
							t.Errorf("%s, in place on %v, refused after %d copies: rank %d has a wrong result, or: %v", name, inPlace, allowed, world.Rank(), err)
						}
					}
					return nil
				})
				return mapper.allowed < 0
			}
			copies := 0
			for run(copies) {
				copies++
			}
			if copies < 4 && (inPlace == nil || name == "Allreduce") {
				t.Errorf("%s made only %d copies, so refusals were not tested", name, copies)
			}
		}
	}
}

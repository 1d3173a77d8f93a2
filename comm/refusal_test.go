package comm_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fabric"
)

// grudgingMapper refuses every copy after the first few, as a kernel may at any time.
type grudgingMapper struct {
	contract.Mapper
	allowed int // below zero once it has refused
}

func (m *grudgingMapper) Pull(peer int, key []byte, offset int, dst contract.Buffer) error {
	if m.allowed--; m.allowed < 0 {
		return contract.ErrRefused
	}
	return m.Mapper.Pull(peer, key, offset, dst)
}

func (m *grudgingMapper) Push(peer int, key []byte, offset int, src contract.Buffer) error {
	if m.allowed--; m.allowed < 0 {
		return contract.ErrRefused
	}
	return m.Mapper.Push(peer, key, offset, src)
}

func TestAReductionSurvivesARefusalAtEveryCopy(t *testing.T) {
	const ranks, part = 3, 300
	input := func(rank int) []int32 {
		x := make([]int32, ranks*part)
		for i := range x {
			x[i] = int32(i<<8 + 1<<rank)
		}
		return x
	}
	sum := make([]int32, ranks*part)
	for rank := range ranks {
		for i, x := range input(rank) {
			sum[i] += x
		}
	}
	calls := map[string]func(c *comm.Comm, dst, src []int32) (got, want []int32, err error){
		"Allreduce": func(c *comm.Comm, dst, src []int32) ([]int32, []int32, error) {
			return dst, sum, comm.Allreduce(t.Context(), c, dst, src, comm.Sum)
		},
		"Reduce": func(c *comm.Comm, dst, src []int32) ([]int32, []int32, error) {
			if c.Rank() != 0 {
				return src, input(c.Rank()), comm.Reduce(t.Context(), c, dst, src, comm.Sum, 0)
			}
			return dst, sum, comm.Reduce(t.Context(), c, dst, src, comm.Sum, 0)
		},
	}
	for name, call := range calls {
		for _, inPlace := range [][]int{nil, {0}, {0, 1, 2}} {
			// run reports whether rank 1 was refused.
			run := func(allowed int) bool {
				fabrics, err := fabric.InProcess(t.Context(), fabric.Plan{HostOf: make([]int, ranks), Table: coll.Shrunk()})
				if err != nil {
					t.Fatal(err)
				}
				mapper := &grudgingMapper{fabrics[1].Resources.Host, allowed}
				fabrics[1].Resources.Host = mapper
				var running sync.WaitGroup
				for rank, f := range fabrics {
					world, err := comm.Init(fabric.With(t.Context(), f))
					if err != nil {
						t.Fatal(err)
					}
					defer func() { _ = world.Close() }()
					running.Go(func() {
						src := input(rank)
						dst := src
						if !slices.Contains(inPlace, rank) {
							dst = make([]int32, len(src))
						}
						if got, want, err := call(world, dst, src); err != nil || !slices.Equal(got, want) {
							t.Errorf("%s, in place on %v, refused after %d copies: rank %d has a wrong result, or: %v", name, inPlace, allowed, rank, err)
						}
					})
				}
				running.Wait()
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

//go:build !race

package comm_test

import (
	"context"
	"testing"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/comm/commtest"
)

func TestSolversInnerLoopsDoNotAllocate(t *testing.T) {
	commtest.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		other, x := 1-c.Rank(), make([]float64, 100)
		m, parts, inbox := comm.NewBlock(x, 10, 10), [][]float64{x[:30], x[30:]}, eachRank(c, func(int) []float64 { return make([]float64, 30+40*c.Rank()) })
		ring := must(c.Grid(ctx, []int{0}, []bool{true}))
		for _, tc := range []struct {
			name string
			call func()
		}{
			{"SendrecvBlock", func() { must(comm.SendrecvBlock(ctx, c, m.Slice(1, 0, 1), other, m.Slice(1, 8, 9), other, 0)) }},
			{"Shift", func() { _, _, err := ring.Shift(0, 1); ok(err) }},
			{"Allgatherv", func() { ok(comm.Allgatherv(ctx, c, parts, parts[c.Rank()])) }},
			{"Alltoallv", func() { ok(comm.Alltoallv(ctx, c, inbox, parts)) }},
			{"AllreduceFunc", func() { ok(comm.AllreduceFunc(ctx, c, x, x, func(a, b float64) float64 { return a - b })) }},
			{"MaxLoc", func() { _, _, err := comm.MaxLoc(ctx, c, 1.0, 0); ok(err) }},
			{"All", func() { must(comm.All(ctx, c, true)) }},
			{"SumExact", func() { must(comm.SumExact(ctx, c, x)) }},
			{"DotExact", func() { must(comm.DotExact(ctx, c, x, x)) }},
		} {
			// The count is the process's, so it covers both ranks.
			const runs = 100
			ok(comm.Barrier(ctx, c))
			if c.Rank() == 1 {
				for range runs + 1 {
					tc.call()
				}
			} else if allocs := testing.AllocsPerRun(runs, tc.call); allocs != 0 {
				t.Errorf("%s allocates %v times", tc.name, allocs)
			}
		}
		return nil
	})
}

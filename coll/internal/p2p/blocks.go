package p2p

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/spare"
)

// Direct and Relay serve Gather, Scatter, Allgather and Alltoall, with blocks of any lengths in either kind of memory.

// Direct sends each block straight to its receiver.
func (g *Group) Direct(ctx context.Context, call *collective.Call) error {
	if err := collective.Copy(call.In(g.Self), call.Out(g.Self)); err != nil {
		return err
	}
	if call.Pattern != collective.Alltoall || !call.InPlace(g.Self) {
		return g.pairwise(ctx, call.In, call.Out)
	}
	starts := make([]int, len(g.Ranks)+1)
	for to := range g.Ranks {
		starts[to+1] = starts[to] + call.Out(to).Len
	}
	room := spare.Borrow(starts[len(g.Ranks)])
	defer spare.Return(room)
	saved := func(to int) contract.Buffer { return contract.Host((*room)[starts[to]:starts[to+1]]) }
	for step := 1; step < len(g.Ranks); step++ {
		if err := collective.Copy(saved(g.at(step)), call.Out(g.at(step))); err != nil {
			return err
		}
	}
	return g.pairwise(ctx, call.In, saved)
}

package comm

import (
	"context"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/engine"
)

// SplitHost returns a communicator of the ranks of c that are on this host, in their order in c
// (MPI_Comm_split_type with MPI_COMM_TYPE_SHARED). It is a collective.
func (c *Comm) SplitHost(ctx context.Context) (*Comm, error) {
	ctx, invalid := usable(ctx)
	return c.derive(ctx, collective.SplitHost, func() (*engine.Group, error) {
		hostOf := func(rank int) int { return c.job.Resources.HostOf[c.WorldRank(rank)] }
		members := c.subset(func(rank int) bool { return hostOf(rank) == hostOf(c.Rank()) })
		return members, c.group.Step(ctx, &coll.Call{Verb: collective.SplitHost, Shape: collective.Barrier, Invalid: invalid})
	})
}

// subset returns the group of the ranks that belong, of which this is one.
func (c *Comm) subset(belongs func(rank int) bool) *engine.Group {
	var members []int
	for rank := range c.Size() {
		if belongs(rank) {
			members = append(members, c.WorldRank(rank))
		}
	}
	return engine.NewGroup(members, c.WorldRank(c.Rank()))
}

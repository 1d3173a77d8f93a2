package node

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/vec"
)

// A member that wants to leave a barrier first marks its flag as cancelling, and then looks again:
// if all have arrived, it stays. One that has seen all arrive looks again too, for any that is
// cancelling. So either every member passes a barrier or none does. model/barrier.pml checks that.

// A flag is the context's ID, plus states times the barrier's number, plus one of:
const (
	present = iota
	cancelling
	withdrawn
	states = 4
)

// pauseEvery is how many looks at the flags go to one pause, which is as long as several.
const pauseEvery = 8

type barrier struct {
	step uint64 // the number of the last barrier
	want uint64 // the flag of a member that is present at it

	// flags has the members' flags in each of their slots. A line that another core has read may have
	// moved there, so in place of its own, this member looks at a mirror of it.
	flags  [2][]*atomic.Uint64
	own    [2]*atomic.Uint64
	mirror atomic.Uint64

	levels []*atomic.Uint32 // the SharedMemory's, of the other members

	next  int    // the members before this one have been seen present
	calm  uint64 // a value of Context.Trouble at which all was well
	watch uint64 // the last value that was looked into
	lost  error  // of a member that sync has done without
}

// absent stands for the flag of a member whose workspace has not been found.
var absent atomic.Uint64

// Arrive publishes this member's slot and buffers, and arrives at the next barrier.
func (g *Group) Arrive() {
	g.step++
	g.want = g.context.ID() + g.step*states
	g.next, g.watch = 0, g.calm
	vec.StoreRelease(g.own[g.step&1], g.want)
	vec.StoreRelease(&g.mirror, g.want)
	vec.Fence()
}

// Wait waits for all to arrive, in collective number seq. It fails on every member if ctx ends, or
// the collective is revoked, before they have.
func (g *Group) Wait(ctx context.Context, seq uint64) error {
	if g.spin() {
		return nil
	}
	for {
		if !g.context.Engine().Await(ctx, g) {
			if g.withdraw() {
				return ctx.Err()
			}
			ctx = context.Background()
			continue
		}
		passed, err := g.test(seq)
		if passed || err != nil {
			return err
		}
	}
}

// Poll is Wait without blocking. It reports whether the barrier has passed or failed.
func (g *Group) Poll(ctx context.Context, seq uint64) (over bool, err error) {
	passed, err := g.test(seq)
	if !passed && err == nil && ctx.Err() != nil && g.withdraw() {
		err = ctx.Err()
	}
	return passed || err != nil, err
}

// test looks once. After an error, this member has withdrawn.
func (g *Group) test(seq uint64) (passed bool, err error) {
	if !g.Reached() {
		return false, nil
	}
	if g.complete() && g.pass() {
		return true, nil
	}
	g.next = 0
	if err := g.examine(seq); err != nil && g.withdraw() {
		return false, err
	}
	return false, nil
}

// withdraw leaves the barrier, or reports false if it is too late for that.
func (g *Group) withdraw() bool {
	own := g.own[g.step&1]
	own.Store(g.want + cancelling)
	g.seek()
	for member := range g.members {
		if g.state(member) > cancelling {
			own.Store(g.want + withdrawn)
			return true
		}
	}
	own.Store(g.want)
	g.next = 0
	return false
}

// sync waits at a further barrier of members that have passed Wait, and may be using each other's
// memory. It waits for all that live, whatever else happens, and fails if one does not.
func (g *Group) sync() error {
	if g.spin() {
		return nil
	}
	for {
		g.context.Engine().Await(context.Background(), g)
		passed, err := g.TestSync()
		if passed {
			return err
		}
	}
}

// TestSync is sync without waiting.
func (g *Group) TestSync() (passed bool, err error) {
	if !g.complete() && g.context.Trouble() != g.watch {
		g.lost = cmp.Or(g.lost, g.survey(func(member int) bool {
			missing := g.state(member) != present
			if missing {
				g.flags[g.step&1][member] = &g.mirror
			}
			return missing
		}))
	}
	if !g.complete() {
		return false, nil
	}
	g.wake()
	return true, g.lost
}

// spin reports whether the barrier has passed within a moment.
func (g *Group) spin() bool {
	yields := g.context.Engine().BarrierYields()
	for spins := g.context.Engine().BarrierSpins(); g.firstMissing(0) < len(g.members); spins-- {
		switch {
		case spins <= -yields:
			return false
		case spins <= 0:
			engine.Yield()
		case spins%pauseEvery == 0:
			vec.Pause()
		}
		g.seek()
	}
	return g.pass()
}

// pass is the second look of a member that has seen all present.
func (g *Group) pass() bool {
	if g.firstMissing(0) < len(g.members) {
		return false
	}
	g.wake()
	return true
}

func (g *Group) wake() {
	for _, level := range g.levels {
		if level.Load() == uint32(contract.Quiet) {
			g.workspaces.shared.Wake(g.worlds[:g.self])
			g.workspaces.shared.Wake(g.worlds[g.self+1:])
			return
		}
	}
}

// complete reports whether every member has been seen present.
func (g *Group) complete() bool {
	g.seek()
	g.next = g.firstMissing(g.next)
	return g.next == len(g.members)
}

// firstMissing returns the first member from one on that is not present, or the number of members.
func (g *Group) firstMissing(from int) int {
	flags, want := g.flags[g.step&1], g.want
	for uint(from) < uint(len(flags)) && flags[from].Load() == want {
		from++
	}
	return from
}

// state returns a member's state at this barrier, or more than withdrawn if it has not arrived.
func (g *Group) state(member int) uint64 { return g.flags[g.step&1][member].Load() - g.want }

// examine returns why this barrier cannot pass, or nil.
func (g *Group) examine(seq uint64) error {
	if g.err != nil {
		return g.err
	}
	lost := g.survey(func(member int) bool {
		g.seek()
		// One that died while it was cancelling has not left.
		g.flags[g.step&1][member].CompareAndSwap(g.want+cancelling, g.want)
		return g.state(member) >= withdrawn
	})
	return cmp.Or(g.context.Revocation(seq), lost) // a member may have left for another's fault
}

// survey asks of each member that is gone whether the barrier misses it, and returns the error of
// the first that it does.
func (g *Group) survey(missed func(member int) bool) (lost error) {
	g.watch = g.context.Trouble()
	calm := g.context.Revocation(math.MaxUint64) == nil
	for member, rank := range g.ranks {
		err := g.context.Absence(rank)
		if err == nil {
			continue
		}
		calm = false
		if missed(member) {
			lost = cmp.Or(lost, err)
		}
	}
	if calm {
		g.calm = g.watch
	}
	return lost
}

// Reached is for the engine: the barrier is complete, or needs a closer look.
func (g *Group) Reached() bool { return g.complete() || g.context.Trouble() != g.watch || g.err != nil }

// Overdue is for the engine: it asks whether the members have closed the context.
// It runs beside Reached, so it cannot look at who is missing.
func (g *Group) Overdue() {
	for _, rank := range g.ranks {
		g.context.Ask(rank)
	}
}

// Context is for the engine, whose snapshot says which communicator a barrier is of.
func (g *Group) Context() *engine.Context { return g.context }

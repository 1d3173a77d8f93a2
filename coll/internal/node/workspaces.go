package node

import (
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/engine"
)

// A workspace's context word holds the ID of its context, so members find each other without a message.
// The workspaces are a hash table in levels, each with twice the buckets of the one before. A context takes
// the first vacant workspace in its bucket of each level in turn. So the workspaces in use stay near the start,
// none ever moves, and a search reads one cache line a level.
const bucketWorkspaces = 8

const (
	// warmWorkspaces keep their pages when they are vacant: enough for a few Starts in flight.
	warmWorkspaces = bucketWorkspaces

	// closed, added to the ID in a context word, says that the owner will read no other workspace of that group again.
	closed = 1

	// A workspace that waits for other members to close is looked at again after these times, and those between.
	firstSweep, lastSweep = 10 * time.Millisecond, time.Second
)

// candidates yields the workspaces below limit that a context may have.
func candidates(id uint64, limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for level, buckets := 0, 1; level < limit; level, buckets = level+buckets*bucketWorkspaces, 2*buckets {
			first := level + int(id>>1)&(buckets-1)*bucketWorkspaces
			for workspace := first; workspace < min(first+bucketWorkspaces, limit); workspace++ {
				if !yield(workspace) {
					return
				}
			}
		}
	}
}

// Workspaces gives out those of one rank.
type Workspaces struct {
	shared contract.SharedMemory
	rank   int

	mu      sync.Mutex
	taken   int
	closing []*Group // closed, but another member may still be using the workspace
	vacated *Group   // the last, for newGroup
	timer   *time.Timer
	delay   time.Duration // of the timer, or 0 if it is not set
	stopped bool
}

// NewWorkspaces returns the workspaces of a world rank.
func NewWorkspaces(shared contract.SharedMemory, rank int) *Workspaces {
	return &Workspaces{shared: shared, rank: rank}
}

// Open takes a workspace for a group of these ranks of c, of which ranks[self] is this one.
func (s *Workspaces) Open(c *engine.Context, ranks []int, self int, caching Caching) (*Group, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken < contract.MaxWorkspaces {
		s.sweep(warmWorkspaces)
	} else {
		s.sweep(len(s.closing))
	}
	workspace := s.vacant(c.ID())
	if workspace < 0 {
		return nil, fmt.Errorf("%d communicators are in use, which is the limit; close some, on every rank", s.taken)
	}
	g := s.newGroup(c, ranks, self, caching)
	if err := g.attach(self, workspace); err != nil {
		return nil, err
	}
	if used := s.shared.Used(s.rank); int(used.Load()) <= workspace {
		used.Store(uint32(workspace + 1))
	}
	s.shared.ContextOf(s.rank, workspace).Store(c.ID())
	s.taken++

	// An odd number of pairs of lines, so that the pair buffers start in different sets of the cache.
	const linePair = 128
	g.bufferSize = len(g.members[self].scratch) / 3
	g.pairSize = max(g.bufferSize/len(ranks)/linePair-1|1, 0) * linePair
	return g, nil
}

// newGroup returns one that has found no workspace yet. A communicator for a Start lives for a single call,
// so it takes over the memory of the last that was vacated.
func (s *Workspaces) newGroup(c *engine.Context, ranks []int, self int, caching Caching) *Group {
	n, g := len(ranks), s.vacated
	s.vacated = nil
	if g == nil || len(g.members) != n {
		flags, slots := make([]*atomic.Uint64, 2*n), make([][]byte, 2*n)
		g = &Group{worlds: make([]int, n), members: make([]member, n), slots: [2][][]byte{slots[:n], slots[n:]}}
		g.flags, g.levels = [2][]*atomic.Uint64{flags[:n], flags[n:]}, make([]*atomic.Uint32, 0, n-1)
	}
	*g = Group{
		barrier: barrier{flags: g.flags, levels: g.levels[:0]}, Caching: caching,
		workspaces: s, context: c, ranks: ranks, worlds: g.worlds, self: self, members: g.members, slots: g.slots, unseen: n,
	}
	for i, rank := range ranks {
		g.worlds[i], g.members[i] = c.Group().World(rank), member{workspace: -1}
		g.flags[0][i], g.flags[1][i] = &absent, &absent
		if i != self {
			g.levels = append(g.levels, s.shared.Level(g.worlds[i]))
		}
	}
	return g
}

// vacant returns a workspace for a context, or -1.
func (s *Workspaces) vacant(id uint64) int {
	if s.taken < contract.MaxWorkspaces {
		for workspace := range candidates(id, 2*contract.MaxWorkspaces) {
			if s.shared.ContextOf(s.rank, workspace).Load() == 0 {
				return workspace
			}
		}
	}
	return -1
}

func (g *Group) attach(index, workspace int) error {
	slots, scratch, err := g.workspaces.shared.Workspace(g.worlds[index], workspace)
	if err != nil {
		return err
	}
	g.members[index] = member{workspace, scratch}
	for side := range g.flags {
		flag := (*atomic.Uint64)(unsafe.Pointer(&slots[side*contract.SlotSize]))
		if index == g.self {
			g.own[side], flag = flag, &g.mirror
		}
		g.flags[side][index], g.slots[side][index] = flag, slots[side*contract.SlotSize+flagSize:][:SlotRoom]
	}
	g.unseen--
	return nil
}

// seek looks for the workspaces of the members that have not been seen yet.
func (g *Group) seek() {
	if g.unseen > 0 {
		g.seekAll()
	}
}

func (g *Group) seekAll() {
	shared, id := g.workspaces.shared, g.context.ID()
	for index, world := range g.worlds {
		if g.members[index].workspace >= 0 || g.err != nil {
			continue
		}
		for workspace := range candidates(id, int(shared.Used(world).Load())) {
			if shared.ContextOf(world, workspace).Load()&^closed == id {
				g.err = g.attach(index, workspace)
				break
			}
		}
	}
}

// Close gives up the workspace, as soon as no other member uses it.
func (g *Group) Close() {
	s, workspace := g.workspaces, g.members[g.self].workspace
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	s.shared.ContextOf(s.rank, workspace).Store(g.context.ID() + closed)
	s.closing = append(s.closing, g)
	if workspace >= warmWorkspaces {
		s.sweep(1)
		s.sweepAfter(firstSweep)
	}
}

// sweep vacates those of the last n closed workspaces that are deserted.
func (s *Workspaces) sweep(n int) {
	older := max(len(s.closing)-n, 0)
	kept := slices.DeleteFunc(s.closing[older:], func(g *Group) bool {
		deserted := g.deserted()
		if deserted {
			s.vacate(g)
		}
		return deserted
	})
	s.closing = s.closing[:older+len(kept)]
}

// sweepAfter sees to it that memory comes back though this rank makes no further call.
func (s *Workspaces) sweepAfter(delay time.Duration) {
	if len(s.closing) == 0 || s.delay != 0 && s.delay <= delay {
		return
	}
	s.delay = delay
	if s.timer != nil {
		s.timer.Reset(delay)
		return
	}
	s.timer = time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		longer := min(2*max(s.delay, firstSweep), lastSweep)
		s.delay = 0
		s.sweep(len(s.closing))
		s.sweepAfter(longer)
	})
}

func (s *Workspaces) vacate(g *Group) {
	workspace := g.members[g.self].workspace
	if workspace >= warmWorkspaces {
		s.shared.Decommit(workspace)
	}
	for _, m := range g.members {
		if m.workspace >= 0 {
			s.shared.Release(m.workspace)
		}
	}
	s.shared.ContextOf(s.rank, workspace).Store(0)
	s.taken--
	s.vacated = g
}

// deserted reports whether no member can be reading this one's workspace, or filling a pair buffer
// there. One whose workspace was never found has passed no barrier, and so does neither.
func (g *Group) deserted() bool {
	for index, m := range g.members {
		if index == g.self || m.workspace < 0 || g.workspaces.shared.ContextOf(g.worlds[index], m.workspace).Load() != g.context.ID() {
			continue
		}
		movedOn := g.flags[(g.step+1)&1][index].Load()-g.want-states < states
		if !movedOn && g.context.Absence(g.ranks[index]) == nil {
			return false
		}
	}
	return true
}

// Stop ends all use of shared memory by closed groups, before the rank leaves its job.
func (s *Workspaces) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped, s.closing = true, nil
	if s.timer != nil {
		s.timer.Stop()
	}
}

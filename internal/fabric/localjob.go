package fabric

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/internal/boot"
)

// localJob stands in for a launcher among ranks of one process.
type localJob struct {
	hostOf []int
	secret [32]byte

	mu            sync.Mutex
	round         *round
	localSessions []*localSession
}

type round struct {
	cards   [][]byte
	missing int
	full    chan struct{}
}

// localSession is one rank's boot.Session in a localJob.
type localSession struct {
	*localJob
	rank  int
	exits chan boot.Exit
	left  bool

	crashed atomic.Bool
}

func newLocalJob(hostOf []int) []*localSession {
	t := &localJob{hostOf: hostOf}
	_, _ = rand.Read(t.secret[:]) // never fails
	for rank := range hostOf {
		t.localSessions = append(t.localSessions, &localSession{localJob: t, rank: rank, exits: make(chan boot.Exit, len(hostOf))})
	}
	return t.localSessions
}

func (c *localSession) Rank() int               { return c.rank }
func (c *localSession) Size() int               { return len(c.hostOf) }
func (c *localSession) Secret() [32]byte        { return c.secret }
func (c *localSession) Placement() string       { return strconv.Itoa(c.hostOf[c.rank]) }
func (c *localSession) Exits() <-chan boot.Exit { return c.exits }

// Abort is never called: whoever makes these ranks replaces their End.
func (*localSession) Abort(int, string) {}

func (c *localSession) Exchange(ctx context.Context, card []byte) ([][]byte, error) {
	c.mu.Lock()
	if c.round == nil {
		c.round = &round{cards: make([][]byte, c.Size()), missing: c.Size(), full: make(chan struct{})}
	}
	r := c.round
	r.cards[c.rank] = card
	if r.missing--; r.missing == 0 {
		c.round = nil
		close(r.full)
	}
	c.mu.Unlock()
	select {
	case <-r.full:
		return r.cards, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *localSession) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left = true
	close(c.exits)
	for _, other := range c.localSessions {
		if !other.left {
			other.exits <- boot.Exit{Rank: c.rank, Crashed: c.crashed.Load()}
		}
	}
	return nil
}

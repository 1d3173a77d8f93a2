package fabric

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"

	"github.com/gorun/gorun/internal/boot"
)

// table stands in for a launcher among ranks of one process.
type table struct {
	hostOf []int
	secret [32]byte

	mu     sync.Mutex
	round  *round
	chairs []*chair
}

type round struct {
	cards   [][]byte
	missing int
	full    chan struct{}
}

// chair is one rank's boot.Session at a table.
type chair struct {
	*table
	rank  int
	exits chan boot.Exit
	left  bool
}

func newTable(hostOf []int) []*chair {
	t := &table{hostOf: hostOf}
	_, _ = rand.Read(t.secret[:]) // never fails
	for rank := range hostOf {
		t.chairs = append(t.chairs, &chair{table: t, rank: rank, exits: make(chan boot.Exit, len(hostOf))})
	}
	return t.chairs
}

func (c *chair) Rank() int               { return c.rank }
func (c *chair) Size() int               { return len(c.hostOf) }
func (c *chair) Secret() [32]byte        { return c.secret }
func (c *chair) Placement() string       { return strconv.Itoa(c.hostOf[c.rank]) }
func (c *chair) Exits() <-chan boot.Exit { return c.exits }

// Abort is never called: whoever makes these ranks replaces their End.
func (*chair) Abort(int, string) {}

func (c *chair) Exchange(ctx context.Context, card []byte) ([][]byte, error) {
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

func (c *chair) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left = true
	close(c.exits)
	for _, other := range c.chairs {
		if !other.left {
			other.exits <- boot.Exit{Rank: c.rank}
		}
	}
	return nil
}

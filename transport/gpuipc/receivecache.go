package gpuipc

import (
	"cmp"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu"
)

var errClosed = fault.New(contract.ErrRefused, "this rank has left the job")

// receiveCache leads from a peer's allocation to its mapping. A mapping is open
// exactly while it is recent or in use.
//
// The driver is called under the lock: an old mapping must be closed before one
// of the same addresses is opened.
type receiveCache struct {
	capacity int

	mu     sync.Mutex
	open   map[source]*mapping
	recent *simplelru.LRU[source, *mapping]
	stats  CacheStats
	closed bool
	err    error // the first failure to close a mapping
}

// source is an allocation of a peer.
type source struct {
	peer int
	block
}

type mapping struct {
	from   source
	views  []view
	users  int
	recent bool
	closed chan struct{}
}

// view is a mapping in one context, or the driver's refusal.
type view struct {
	context *gpu.Context
	base    uint64
	err     error
}

// acquire returns where k's allocation starts in the context. Unless it fails, the
// mapping is in use until release.
func (c *receiveCache) acquire(peer int, k *key, context *gpu.Context) (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, errClosed
	}
	if c.open == nil {
		c.open = map[source]*mapping{}
		c.recent, _ = simplelru.NewLRU(c.capacity+1, func(_ source, m *mapping) { m.recent = false }) // only a size below 1 fails
	}
	from := source{peer, k.block}
	m, recent := c.recent.Get(from)
	if !recent {
		m = c.admit(from)
	}
	v := c.view(m, k, context)
	if v.err != nil {
		c.closeIfIdle(m)
		return 0, v.err
	}
	m.users++
	return v.base, nil
}

// admit makes from recent.
func (c *receiveCache) admit(from source) *mapping {
	m := c.open[from]
	if m == nil {
		// Whatever the peer had at these addresses, it has freed.
		c.dropAll(func(s source) bool { return s.peer == from.peer && s.overlaps(from.block) })
		m = &mapping{from: from, closed: make(chan struct{})}
		c.open[from] = m
	}
	if c.capacity == 0 {
		return m
	}
	m.recent = true
	if c.recent.Add(from, m); c.recent.Len() > c.capacity {
		_, old, _ := c.recent.RemoveOldest()
		c.stats.Evictions++
		c.closeIfIdle(old)
	}
	return m
}

func (c *receiveCache) view(m *mapping, k *key, context *gpu.Context) view {
	for _, v := range m.views {
		if v.context == context {
			c.stats.Hits++
			return v
		}
	}
	c.stats.Misses++
	v := view{context: context}
	v.base, v.err = context.Import(k.handle)
	m.views = append(m.views, v)
	return v
}

func (c *receiveCache) release(from source) *mapping {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.open[from]
	if m != nil && m.users > 0 {
		m.users--
		c.closeIfIdle(m)
	}
	return m
}

func (c *receiveCache) closeIfIdle(m *mapping) {
	if m.users > 0 || m.recent {
		return
	}
	for _, v := range m.views {
		if v.err == nil {
			c.err = cmp.Or(c.err, v.context.Unimport(v.base))
		}
	}
	delete(c.open, m.from)
	close(m.closed)
}

func (c *receiveCache) dropAll(unwanted func(source) bool) {
	for from, m := range c.open {
		if unwanted(from) {
			c.recent.Remove(from)
			c.closeIfIdle(m)
		}
	}
}

// drop closes a mapping as soon as it is idle. It returns a channel that is closed
// then, or nil if there is no such mapping.
func (c *receiveCache) drop(from source) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.open[from]
	if m == nil {
		return nil
	}
	c.recent.Remove(from)
	c.closeIfIdle(m)
	return m.closed
}

func (c *receiveCache) dropPeer(peer int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropAll(func(s source) bool { return s.peer == peer })
}

func (c *receiveCache) read() CacheStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Entries = len(c.open)
	return stats
}

func (c *receiveCache) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.dropAll(func(source) bool { return true })
	return c.err
}

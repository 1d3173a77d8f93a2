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
// The driver is never called under the lock. To close a mapping waits for all of the GPU's
// streams, so a goroutine of its own does that, and a refusal to open one can take seconds.
type receiveCache struct {
	capacity int

	mu      sync.Mutex
	changed sync.Cond // when a mapping has left open or closing
	open    map[source]*mapping
	closing map[*mapping]struct{}
	recent  *simplelru.LRU[source, *mapping]
	openers map[int]*opener // by peer
	stats   CacheStats
	closed  bool
	err     error // the first failure to close a mapping

	closer sync.Mutex // keeps those goroutines from taking a thread each
}

// opener is held while one of a peer's allocations is being opened.
type opener struct {
	sync.Mutex
	backoff
}

// source is an allocation of a peer.
type source struct {
	peer int
	block
}

func (s source) overlaps(other source) bool {
	return s.peer == other.peer && s.block.overlaps(other.block)
}

type mapping struct {
	cache  *receiveCache
	from   source
	views  []view
	users  int
	recent bool
}

// view is a mapping in one context.
type view struct {
	context *gpu.Context
	base    uint64
}

func (m *mapping) in(context *gpu.Context) (base uint64, ok bool) {
	for _, v := range m.views {
		if v.context == context {
			return v.base, true
		}
	}
	return 0, false
}

// acquire returns where k's allocation starts in the context. Unless it fails, the
// mapping is in use until its Unmap.
func (c *receiveCache) acquire(peer int, k *key, context *gpu.Context) (uint64, *mapping, error) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return 0, nil, errClosed
	}
	if c.open == nil {
		c.changed.L = &c.mu
		c.open, c.closing, c.openers = map[source]*mapping{}, map[*mapping]struct{}{}, map[int]*opener{}
		c.recent, _ = simplelru.NewLRU(c.capacity+1, func(_ source, m *mapping) { m.recent = false }) // only a size below 1 fails
	}
	from := source{peer, k.block}
	m, recent := c.recent.Get(from)
	if !recent {
		m = c.admit(from)
	}
	m.users++
	if base, ok := m.in(context); ok {
		c.stats.Hits++
		c.mu.Unlock()
		return base, m, nil
	}
	c.stats.Misses++
	if c.openers[peer] == nil {
		c.openers[peer] = new(opener)
	}
	o := c.openers[peer]
	c.mu.Unlock()
	base, err := c.openView(o, m, k.handle, context)
	return base, m, err
}

// openView is the rest of acquire, for a mapping that has no view in the context yet.
func (c *receiveCache) openView(o *opener, m *mapping, handle gpu.Handle, context *gpu.Context) (uint64, error) {
	c.mu.Lock()
	c.awaitClosing(m.from.overlaps) // an old mapping must be closed before one of the same addresses is opened
	c.mu.Unlock()
	o.Lock()
	defer o.Unlock()
	c.mu.Lock()
	base, ok := m.in(context)
	c.mu.Unlock()
	if ok {
		return base, nil
	}
	err := o.try(func() (err error) {
		base, err = context.Import(handle)
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		m.views = append(m.views, view{context, base})
		return base, nil
	}
	m.users--
	if len(m.views) == 0 {
		c.recent.Remove(m.from)
	}
	c.closeIfIdle(m)
	return 0, err
}

// admit makes from recent.
func (c *receiveCache) admit(from source) *mapping {
	m := c.open[from]
	if m == nil {
		// Whatever the peer had at these addresses, it has freed.
		c.dropAll(from.overlaps)
		m = &mapping{cache: c, from: from}
		c.open[from] = m
	}
	if c.capacity == 0 {
		return m
	}
	m.recent = true
	c.recent.Add(from, m)
	if c.recent.Len() > c.capacity {
		_, old, _ := c.recent.RemoveOldest()
		c.stats.Evictions++
		c.closeIfIdle(old)
	}
	return m
}

// Unmap implements contract.Mapping. A mapping is closed only after the work that has been queued.
func (m *mapping) Unmap() {
	m.cache.mu.Lock()
	defer m.cache.mu.Unlock()
	m.users--
	m.cache.closeIfIdle(m)
}

func (c *receiveCache) closeIfIdle(m *mapping) {
	if m.users > 0 || m.recent {
		return
	}
	delete(c.open, m.from)
	c.changed.Broadcast()
	if len(m.views) > 0 {
		c.closing[m] = struct{}{}
		go c.closeViews(m)
	}
}

func (c *receiveCache) closeViews(m *mapping) {
	var err error
	c.closer.Lock()
	for _, v := range m.views {
		err = cmp.Or(err, v.context.Unimport(v.base))
	}
	c.closer.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = cmp.Or(c.err, err)
	delete(c.closing, m)
	c.changed.Broadcast()
}

// awaitClosing returns once no mapping that matters is being closed. The caller holds the lock.
func (c *receiveCache) awaitClosing(matters func(source) bool) {
	for again := true; again; {
		again = false
		for m := range c.closing {
			again = again || matters(m.from)
		}
		if again {
			c.changed.Wait()
		}
	}
}

func (c *receiveCache) dropAll(unwanted func(source) bool) {
	for from, m := range c.open {
		if unwanted(from) {
			c.recent.Remove(from)
			c.closeIfIdle(m)
		}
	}
}

// drop closes a mapping as soon as it is idle, and returns when that is over.
func (c *receiveCache) drop(from source) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.open[from]; m != nil {
		c.recent.Remove(from)
		c.closeIfIdle(m)
		for c.open[from] == m {
			c.changed.Wait()
		}
	}
	c.awaitClosing(from.overlaps)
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
	every := func(source) bool { return true }
	c.dropAll(every)
	c.awaitClosing(every)
	return c.err
}

package gpuipc

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/gpu"
)

// sendCache leads from an allocation to its handle. Its callers may hold the
// engine's lock, so it sends notes only from other goroutines.
type sendCache struct {
	capacity int
	notices  *notices

	frees   atomic.Uint64 // of allocations that were exposed
	eraless atomic.Bool   // a key may end without that count's moving
	reused  atomic.Int64  // hits that needed no lookup

	mu     sync.Mutex
	recent *simplelru.LRU[gpu.Allocation, export]
	stats  CacheStats
	closed bool

	anyForeign bool // recent may hold a foreign export

	// watched has each of gorun's own allocations that was ever exposed and is not
	// yet freed. An entry outlives eviction, since a peer's mapping does.
	watched map[gpu.Allocation]func()
}

// export is the driver's answer. A refusal is remembered too.
type export struct {
	handle  gpu.Handle
	err     error
	foreign bool // another library frees it, without a word
}

func (c *sendCache) get(a gpu.Allocation) (gpu.Handle, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return gpu.Handle{}, errClosed
	}
	if c.recent == nil {
		c.recent, _ = simplelru.NewLRU[gpu.Allocation, export](c.capacity+1, nil) // only a size below 1 fails
		c.watched = map[gpu.Allocation]func(){}
	}
	e, ok := c.recent.Get(a)
	if ok {
		c.stats.Hits++
		return e.handle, e.err
	}
	if e.handle, e.err = a.Export(); errors.Is(e.err, errors.ErrUnsupported) {
		return e.handle, e.err
	}
	c.stats.Misses++
	c.sweep()
	if e.foreign = !c.watch(a); e.foreign {
		c.anyForeign = true
		c.eraless.Store(true)
	}
	c.recent.Add(a, e)
	if c.recent.Len() > c.capacity {
		oldest, old, _ := c.recent.RemoveOldest()
		if c.capacity > 0 {
			c.stats.Evictions++
			if old.foreign { // from here on, nobody would notice its end
				go c.notices.announce(blockOf(oldest))
			}
		}
	}
	return e.handle, e.err
}

// watch arranges to hear when a is freed, and reports whether that can be done.
func (c *sendCache) watch(a gpu.Allocation) bool {
	if c.watched[a] != nil {
		return true
	}
	cancel, ok := a.OnFree(func() { c.freeing(a) })
	if ok {
		c.watched[a] = cancel
	}
	return ok
}

func (c *sendCache) freeing(a gpu.Allocation) {
	c.frees.Add(1)
	c.mu.Lock()
	c.recent.Remove(a)
	delete(c.watched, a)
	c.mu.Unlock()
	c.notices.recall(blockOf(a))
}

// sweep forgets what other libraries have freed, and tells the peers.
func (c *sendCache) sweep() {
	if !c.anyForeign {
		return
	}
	c.anyForeign = false
	for _, a := range c.recent.Keys() {
		if e, _ := c.recent.Peek(a); !e.foreign {
			continue
		}
		if now, err := gpu.AllocationOf(contract.Buffer{Space: a.Context.Stream(), Addr: a.Base}); err == nil && now == a {
			c.anyForeign = true
			continue
		}
		c.recent.Remove(a)
		go c.notices.announce(blockOf(a))
	}
}

func (c *sendCache) read() CacheStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Hits += int(c.reused.Load())
	if c.recent != nil {
		stats.Entries = c.recent.Len()
	}
	return stats
}

func (c *sendCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.eraless.Store(true)
	for _, cancel := range c.watched {
		cancel()
	}
	if clear(c.watched); c.recent != nil {
		c.recent.Purge()
	}
}

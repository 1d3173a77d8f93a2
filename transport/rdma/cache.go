package rdma

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"syscall"
	"weak"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/verbs"
)

// cache registers the user's buffers, and remembers those that it safely can.
//
// A registration names physical pages. It goes stale when its addresses get other
// pages, and the card would then move the wrong bytes with no error. An object on
// Go's heap keeps its pages for as long as it lives, and a weak pointer to it turns
// nil before they can be reused. So a registration is remembered together with a
// weak pointer, which also keeps no garbage alive. Nothing tells when mapped or
// device memory is freed, so that is registered anew for each use.
type cache struct {
	device *verbs.Device
	budget int // bytes that may be pinned

	// Device memory that is also a page of the host may be a mere shadow, as with
	// OpenCL's shared virtual memory. The card would accept it, and move the shadow.
	onlyOnDevice func(addr uint64) bool

	mu     sync.Mutex
	recent *simplelru.LRU[uint64, *registration] // by address
	live   map[uint32]*registration              // by remote key: remembered, in use, or both
	pinned int
	closed bool

	hits, misses, evictions, uncached, refusals uint64
}

type registration struct {
	region   *verbs.Region
	addr     uint64
	len      int
	writable bool
	users    int

	remembered bool
	object     weak.Pointer[byte]
	cleanup    runtime.Cleanup
}

func newCache(device *verbs.Device, budget int) *cache {
	c := &cache{device: device, budget: budget, onlyOnDevice: noHostPage, live: map[uint32]*registration{}}
	c.recent, _ = simplelru.NewLRU(cacheEntries, c.evicted) // fails only for a size of 0
	return c
}

// pagesOf is how much locked memory a registration counts for.
func pagesOf(addr uint64, n int) int {
	page := os.Getpagesize()
	return (int(addr%uint64(page)) + n + page - 1) / page * page
}

// acquire returns a registration that covers buf until release, or nil.
func (c *cache) acquire(buf contract.Buffer, mustWrite bool) *registration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || buf.Len == 0 || buf.Block != nil {
		return nil
	}
	r := c.find(buf)
	if r != nil {
		c.hits++
		r.users++
		return r
	}
	if buf.Plain() || c.onlyOnDevice(buf.Addr) {
		r = c.register(buf.Address(), buf.Len, mustWrite)
	}
	if r == nil {
		c.refusals++
		return nil
	}
	if buf.Plain() && r.writable && c.watch(r, &buf.Bytes()[0]) {
		c.misses++
		c.recent.Remove(r.addr) // a shorter or dead one
		c.recent.Add(r.addr, r)
	} else {
		c.uncached++
	}
	return r
}

func (c *cache) find(buf contract.Buffer) *registration {
	if !buf.Plain() {
		return nil
	}
	addr := buf.Address()
	covers := func(r *registration) bool {
		return r.addr <= addr && addr+uint64(buf.Len) <= r.addr+uint64(r.len) && r.object.Value() != nil
	}
	if r, ok := c.recent.Get(addr); ok && covers(r) {
		return r
	}
	for _, r := range c.recent.Values() {
		if covers(r) {
			c.recent.Get(r.addr)
			return r
		}
	}
	return nil
}

// register pins memory for one user, and drops idle registrations to make room.
func (c *cache) register(addr uint64, n int, mustWrite bool) *registration {
	size, busy := pagesOf(addr, n), c.pinned
	for _, r := range c.recent.Values() {
		if r.users == 0 {
			busy -= pagesOf(r.addr, r.len)
		}
	}
	if busy+size > c.budget {
		return nil
	}
	for c.pinned+size > min(c.budget, cacheBytes) && c.dropIdle() {
	}
	access := verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead
	for {
		region, err := c.device.Register(addr, n, access)
		switch {
		case err == nil:
			r := &registration{region: region, addr: addr, len: n, writable: access != verbs.RemoteRead, users: 1}
			c.live[region.RKey] = r
			c.pinned += size
			return r
		case errors.Is(err, syscall.ENOMEM): // something else in the process locks memory too
			if !c.dropIdle() {
				return nil
			}
		case mustWrite || access == verbs.RemoteRead:
			return nil
		default: // perhaps it is read-only
			access = verbs.RemoteRead
		}
	}
}

// watch ties r to the life of the heap object that holds first. It reports false
// for any other memory, which the runtime tells by a panic or an empty Cleanup.
func (c *cache) watch(r *registration, first *byte) (onHeap bool) {
	defer func() { _ = recover() }()
	if r.cleanup = runtime.AddCleanup(first, c.collected, r); r.cleanup == (runtime.Cleanup{}) {
		return false
	}
	r.object, r.remembered = weak.Make(first), true
	return true
}

// collected unpins the pages of an object that has become garbage.
func (c *cache) collected(r *registration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.remembered {
		c.recent.Remove(r.addr)
	}
}

func (c *cache) evicted(_ uint64, r *registration) {
	r.cleanup.Stop()
	r.remembered = false
	c.evictions++
	c.unpinIfDone(r)
}

func (c *cache) unpinIfDone(r *registration) {
	// One that cannot be closed stays in c.live, and close reports it.
	if r.users == 0 && !r.remembered && r.region.Close() == nil {
		delete(c.live, r.region.RKey)
		c.pinned -= pagesOf(r.addr, r.len)
	}
}

// release ends one use of the registration with that remote key.
func (c *cache) release(rkey uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.live[rkey]; r != nil && r.users > 0 {
		r.users--
		c.unpinIfDone(r)
	}
}

// dropIdle drops the oldest registration that is not in use, if there is one.
func (c *cache) dropIdle() bool {
	for _, r := range c.recent.Values() {
		if r.users == 0 {
			return c.recent.Remove(r.addr)
		}
	}
	return false
}

// shed drops every idle registration, and reports whether there was one.
func (c *cache) shed() (dropped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.dropIdle() {
		dropped = true
	}
	return dropped
}

func (c *cache) count(s *stats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.CacheHits, s.CacheMisses, s.CacheEvictions = c.hits, c.misses, c.evictions
	s.Uncached, s.Refusals, s.Pinned = c.uncached, c.refusals, c.pinned
}

// close unpins everything, concealed or not.
func (c *cache) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Purge()
	var errs []error
	for _, r := range c.live {
		errs = append(errs, r.region.Close())
	}
	c.closed, c.live, c.pinned = true, nil, 0
	return errors.Join(errs...)
}

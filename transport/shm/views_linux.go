package shm

import (
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// views are the peers' allocations that this rank has mapped, by offset. An offset has at most
// one view that is still mapped.
type views struct {
	// hot finds most views without the lock. A collective needs two for each peer.
	hot [1 << hotBits]atomic.Pointer[view]

	sync.Mutex
	recent  *simplelru.LRU[int64, *view]
	evicted map[int64]*view // still in use
}

const hotBits = 10

type view struct {
	memory []byte
	offset int64
	users  atomic.Int64 // recent is one; whoever leaves none unmaps it
}

// retain adds a user, unless it is too late.
func (v *view) retain() bool {
	for n := v.users.Load(); n > 0; n = v.users.Load() {
		if v.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (vs *views) open() {
	vs.evicted = map[int64]*view{}
	vs.recent, _ = simplelru.NewLRU(mappings, func(offset int64, v *view) { // fails only for a size below 1
		if v.users.Add(-1) > 0 {
			vs.evicted[offset] = v
		} else {
			unmap(v.memory)
		}
	})
}

func (vs *views) close() {
	vs.Lock()
	defer vs.Unlock()
	vs.recent.Purge()
	for _, v := range vs.evicted { // a communicator that was never closed holds these
		_ = orphan(v.memory)
	}
}

func (vs *views) slot(offset int64) *atomic.Pointer[view] {
	return &vs.hot[uint64(offset)*0x9e3779b97f4a7c15>>(64-hotBits)]
}

// acquire returns an allocation's memory, until release.
func (vs *views) acquire(fd int, x extent) ([]byte, error) {
	if v := vs.slot(x.offset).Load(); v != nil && v.offset == x.offset && v.retain() {
		return v.memory, nil
	}
	vs.Lock()
	defer vs.Unlock()
	v, ok := vs.recent.Get(x.offset)
	if !ok {
		if v = vs.evicted[x.offset]; v == nil || !v.retain() {
			memory, err := mapRange(fd, x.offset, x.size)
			if err != nil {
				return nil, err
			}
			v = &view{memory: memory, offset: x.offset}
			v.users.Store(1)
		}
		delete(vs.evicted, x.offset)
		vs.recent.Add(x.offset, v)
	}
	v.users.Add(1)
	vs.slot(x.offset).Store(v)
	return v.memory, nil
}

func (vs *views) release(x extent) {
	v := vs.slot(x.offset).Load()
	if v == nil || v.offset != x.offset {
		v = vs.find(x.offset)
	}
	if v == nil || v.users.Add(-1) > 0 {
		return
	}
	vs.Lock()
	defer vs.Unlock()
	if vs.evicted[x.offset] == v {
		delete(vs.evicted, x.offset)
	}
	unmap(v.memory)
}

func (vs *views) find(offset int64) *view {
	vs.Lock()
	defer vs.Unlock()
	if v, ok := vs.recent.Peek(offset); ok {
		return v
	}
	return vs.evicted[offset]
}

package shm

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/transport/shm/budget"
)

// views caches this rank's mappings of the host's heaps. A view is the whole granules around an
// allocation, so short allocations share one, and it stays right when their offsets are used again.
// One that is not in use goes when the cache is full, or soon after its heap's owner has freed memory.
type views struct {
	heaps []heapViews // by the owner's index

	count, bytes atomic.Int64 // of all views
	sweepIsSet   atomic.Bool
}

// heapViews are the views of one rank's heap.
type heapViews struct {
	frees *atomic.Uint64 // the owner's count

	mu    sync.Mutex
	fd    int    // -1 once the link has closed
	size  uint64 // of the file, at the last look
	views []*view
}

type view struct {
	heap     *heapViews
	granules span
	memory   []byte
	users    int
	frees    uint64 // the owner's count at the last use
	recent   bool   // used since the last sweep
}

var errOutsideHeap = errors.New("a key names memory that its owner has not allocated")

// open takes over the heaps' memfds.
func (vs *views) open(fds []int, frees []atomic.Uint64) {
	vs.heaps = make([]heapViews, len(fds))
	for i, fd := range fds {
		vs.heaps[i].fd, vs.heaps[i].frees = fd, &frees[i]
	}
}

func (vs *views) close() {
	for i := range vs.heaps {
		h := &vs.heaps[i]
		h.mu.Lock()
		_ = unix.Close(h.fd)
		h.fd = -1
		for _, v := range h.views {
			if v.users > 0 { // by a communicator that was never closed
				_ = orphan(v.memory)
			} else {
				unmap(v.memory)
			}
		}
		h.views = nil
		h.mu.Unlock()
	}
	vs.count.Store(0)
}

// acquire maps the allocation that has a part of a heap, until the Unmap of the view.
func (vs *views) acquire(owner int, part span) (*view, error) {
	v, added, err := vs.use(&vs.heaps[owner], part)
	if added && (vs.count.Load() > mostViews || uint64(vs.bytes.Load()) > budget.Soft(unix.RLIMIT_AS)/viewsShare) {
		vs.evictIdle()
	}
	return v, err
}

// Unmap implements contract.Mapping.
func (v *view) Unmap() {
	v.heap.mu.Lock()
	defer v.heap.mu.Unlock()
	v.users--
}

func granulesAround(part span) span {
	return span{part.lo / granule * granule, roundUp(part.hi, granule)}
}

func (h *heapViews) find(part span) *view {
	granules := granulesAround(part)
	for _, v := range h.views {
		if v.granules == granules {
			return v
		}
	}
	return nil
}

// use adds a user to the view of a part, and says whether that view is new.
func (vs *views) use(h *heapViews, part span) (v *view, added bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.fd < 0 {
		return nil, false, contract.ErrRefused
	}
	if part.hi > h.size {
		var stat unix.Stat_t
		_ = unix.Fstat(h.fd, &stat)
		h.size = uint64(stat.Size)
	}
	if part.hi > h.size {
		return nil, false, errOutsideHeap
	}
	v = h.find(part)
	added = v == nil
	if added {
		granules := granulesAround(part)
		memory, err := mapShared(h.fd, granules)
		if err != nil {
			return nil, false, fmt.Errorf("%w: %w", contract.ErrRefused, err)
		}
		vs.count.Add(1)
		vs.bytes.Add(int64(len(memory)))
		vs.sweepLater()
		v = &view{heap: h, granules: granules, memory: memory}
		h.views = append(h.views, v)
	}
	v.users++
	v.frees, v.recent = h.frees.Load(), true
	return v, added, nil
}

func (vs *views) evictIdle() { vs.evict(func(*view) bool { return true }) }

// evict unmaps the chosen ones of the views that are not in use.
func (vs *views) evict(chosen func(*view) bool) {
	for i := range vs.heaps {
		h := &vs.heaps[i]
		h.mu.Lock()
		kept := h.views[:0]
		for _, v := range h.views {
			if v.users > 0 || !chosen(v) {
				v.recent = false
				kept = append(kept, v)
				continue
			}
			unmap(v.memory)
			vs.count.Add(-1)
			vs.bytes.Add(-int64(len(v.memory)))
		}
		h.views = kept
		h.mu.Unlock()
	}
}

// sweep gives back the addresses and page tables of what may have been freed. The pages went at once.
func (vs *views) sweep() {
	vs.evict(func(v *view) bool { return !v.recent && v.frees != v.heap.frees.Load() })
}

func (vs *views) sweepLater() {
	wasSet := vs.sweepIsSet.Swap(true)
	if wasSet {
		return
	}
	time.AfterFunc(sweepEvery, func() {
		vs.sweep()
		vs.sweepIsSet.Store(false)
		if vs.count.Load() > 0 {
			vs.sweepLater()
		}
	})
}

package shm

import (
	"fmt"
	"os"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/machine"
)

// heap is this rank's range for Alloc. Neither an offset nor an address is used
// twice, so a peer's mapping or a freed slice can never show other data.
type heap struct {
	sync.RWMutex
	fd        int // -1 once the link has closed
	next, end int64
	blocks    []*block // by address

	// No block has ever lain outside these addresses, which spares other memory the lock.
	lowest, highest atomic.Uint64

	hot [2]atomic.Pointer[block] // the last found, which spares a pair of buffers the lock too

	changes atomic.Uint64 // of blocks
}

type block struct {
	memory []byte
	extent
}

// extent is an allocation's part of the memfd.
type extent struct{ offset, size int64 }

func (b *block) address() uint64 { return contract.Address(b.memory) }

func (b *block) has(address uint64) bool { return b != nil && address-b.address() < uint64(b.size) }

func (h *heap) open(fd, self int) {
	h.fd, h.next = fd, allocBase+int64(self)<<allocShift
	h.end = h.next + 1<<allocShift
}

// close closes the memfd. The allocations stay mapped until they are freed.
func (h *heap) close() {
	h.Lock()
	defer h.Unlock()
	_ = unix.Close(h.fd)
	h.fd = -1
}

// upTo returns how many blocks start at or before an address.
func (h *heap) upTo(address uint64) int {
	return sort.Search(len(h.blocks), func(i int) bool { return h.blocks[i].address() > address })
}

// locate returns the allocation that holds n bytes at an address, and where they start in it.
func (h *heap) locate(address uint64, n int) (x extent, start int64, ok bool) {
	if address >= h.highest.Load() || address < h.lowest.Load() {
		return x, 0, false
	}
	b := h.hot[0].Load()
	if !b.has(address) {
		if b = h.hot[1].Load(); !b.has(address) {
			if b = h.search(address); b == nil {
				return x, 0, false
			}
		}
	}
	start = int64(address - b.address())
	return b.extent, start, start <= b.size-int64(n)
}

// search returns the block that has an address, or nil.
func (h *heap) search(address uint64) (b *block) {
	h.RLock()
	if at := h.upTo(address); at > 0 && h.blocks[at-1].has(address) {
		b = h.blocks[at-1]
		h.hot[1].Store(h.hot[0].Swap(b))
	}
	h.RUnlock()
	return b
}

func (h *heap) holds(buf *contract.Buffer) bool {
	_, _, ok := h.locate(buf.Address(), buf.Len)
	return ok
}

// Alloc implements contract.Allocator.
func (l *Link) Alloc(n int) ([]byte, error) {
	if limit := machine.Memory(); uint64(n) > limit {
		return nil, fmt.Errorf("%d bytes are more than the %d of this host", n, limit)
	} else if int64(n) > longestAlloc {
		return nil, fmt.Errorf("%d bytes are more than the %d TiB of one allocation", n, longestAlloc>>40)
	}
	h := &l.heap
	h.Lock()
	defer h.Unlock()
	size := roundUp(int64(n), int64(os.Getpagesize()))
	if size > h.end-h.next {
		return nil, fmt.Errorf("this rank has allocated %d TiB in all, which is the limit; reuse buffers", 1<<(allocShift-40))
	}
	memory, err := mapRange(h.fd, h.next, size)
	if err != nil {
		return nil, err
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // heeded only where the host allows it
	b := &block{memory, extent{h.next, size}}
	h.next += size
	h.blocks = slices.Insert(h.blocks, h.upTo(b.address()), b)
	h.changes.Add(1)
	if lowest := h.lowest.Load(); lowest == 0 || b.address() < lowest {
		h.lowest.Store(b.address())
	}
	h.highest.Store(max(h.highest.Load(), b.address()+uint64(size)))
	return memory[:n:n], nil
}

// Free implements contract.Allocator.
func (l *Link) Free(buf []byte) error {
	h := &l.heap
	h.Lock()
	defer h.Unlock()
	address := contract.Address(buf)
	at := h.upTo(address) - 1
	if at < 0 || h.blocks[at].address() != address {
		return contract.ErrNotAllocated
	}
	memory := h.blocks[at].memory
	h.blocks = slices.Delete(h.blocks, at, at+1)
	h.hot[0].Store(nil)
	h.hot[1].Store(nil)
	h.changes.Add(1)
	_ = unix.Madvise(memory, unix.MADV_REMOVE) // frees the pages, though peers map them
	if err := orphan(memory); err != nil {
		return fmt.Errorf("unmapping: %w", err)
	}
	return nil
}

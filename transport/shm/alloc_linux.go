package shm

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"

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
	blocks    []block // by address
}

type block struct {
	memory []byte
	extent
}

// extent is an allocation's part of the memfd.
type extent struct{ offset, size int64 }

func (b block) address() uint64 { return contract.Host(b.memory).Address() }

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

func (h *heap) search(address uint64) (int, bool) {
	return slices.BinarySearchFunc(h.blocks, address, func(b block, address uint64) int { return cmp.Compare(b.address(), address) })
}

// locate returns the allocation that holds buf, and where buf starts in it.
func (h *heap) locate(buf contract.Buffer) (extent, int64, bool) {
	h.RLock()
	defer h.RUnlock()
	at, found := h.search(buf.Address())
	if !found {
		at--
	}
	if at < 0 {
		return extent{}, 0, false
	}
	b := h.blocks[at]
	start := int64(buf.Address() - b.address())
	return b.extent, start, start <= b.size-int64(buf.Len)
}

// Alloc implements contract.Allocator.
func (l *Link) Alloc(n int) ([]byte, error) {
	if limit := machine.Memory(); uint64(n) > limit {
		return nil, fmt.Errorf("%d bytes are more than the %d of this host", n, limit)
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
	b := block{memory, extent{h.next, size}}
	h.next += size
	at, _ := h.search(b.address())
	h.blocks = slices.Insert(h.blocks, at, b)
	return memory[:n:n], nil
}

// Free implements contract.Allocator.
func (l *Link) Free(buf []byte) error {
	h := &l.heap
	h.Lock()
	defer h.Unlock()
	at, found := h.search(contract.Host(buf).Address())
	if !found {
		return contract.ErrNotAllocated
	}
	memory := h.blocks[at].memory
	h.blocks = slices.Delete(h.blocks, at, at+1)
	_ = unix.Madvise(memory, unix.MADV_REMOVE) // frees the pages, though peers map them
	if err := orphan(memory); err != nil {
		return fmt.Errorf("unmapping: %w", err)
	}
	return nil
}

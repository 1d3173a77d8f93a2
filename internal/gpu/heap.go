package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/owned"
)

// heap is the memory that gorun has allocated in a context.
//
// Where the device has a granule, anything smaller is a slot in a slab of that size, so that
// only whole granules are ever exported. A slab's slots have one size, a power of two. It goes
// back to the driver with its last slot.
type heap struct {
	sync.Mutex
	blocks []*block         // in the order of their addresses
	open   map[int][]*block // the slabs that have a vacant slot, by the size of a slot
}

// search returns the place of the first block that ends after addr.
func (h *heap) search(addr uint64) int {
	return sort.Search(len(h.blocks), func(i int) bool { return h.blocks[i].Base+uint64(h.blocks[i].Size) > addr })
}

// at returns the block that holds addr, or nil. The caller holds the lock.
func (h *heap) at(addr uint64) *block {
	if i := h.search(addr); i < len(h.blocks) && h.blocks[i].Base <= addr {
		return h.blocks[i]
	}
	return nil
}

// block is one allocation of the driver: a slab, or a single slot.
type block struct {
	Allocation
	slotSize int

	// These are under the heap's lock.
	slots    []*memory
	vacant   []int
	watchers map[*func()]struct{}
}

// memory is what the slices of one Alloc or Wrap share.
type memory struct {
	context *Context
	block   *block // nil if it is empty or foreign
	base    uint64
	size    int
	foreign bool // another library frees it
	freed   atomic.Bool
}

func (c *Context) alloc(size int) (*memory, error) {
	m := &memory{context: c, size: size}
	if size == 0 {
		return m, nil
	}
	slotSize, blockSize := size, max(size, c.device.info.Granule)
	if size < blockSize {
		slotSize = 1 << bits.Len(uint(max(size, smallestSlot)-1))
	}
	h := &c.heap
	h.Lock()
	if len(h.open[slotSize]) == 0 {
		h.Unlock()
		b, err := c.newBlock(blockSize, slotSize)
		if err != nil {
			return nil, fmt.Errorf("allocating %d bytes on %v, which has %d in all: %w", size, c.device, c.device.info.Memory, err)
		}
		h.Lock()
		h.blocks, h.open[slotSize] = slices.Insert(h.blocks, h.search(b.Base), b), append(h.open[slotSize], b)
	}
	defer h.Unlock()
	b := h.open[slotSize][len(h.open[slotSize])-1]
	slot := b.vacant[len(b.vacant)-1]
	b.vacant, b.slots[slot] = b.vacant[:len(b.vacant)-1], m
	if len(b.vacant) == 0 {
		h.close(b)
	}
	m.block, m.base = b, b.Base+uint64(slot*slotSize)
	return m, nil
}

func (c *Context) newBlock(size, slotSize int) (*block, error) {
	base, err := c.driver.Alloc(size)
	if errors.Is(err, ErrOutOfMemory) && c.scratch.drain() == nil {
		base, err = c.driver.Alloc(size)
	}
	if err != nil {
		return nil, err
	}
	a, err := c.allocation(base, size)
	if err != nil {
		return nil, cmp.Or(err, c.driver.Free(base))
	}
	owned.Add(owned.Device, base, size, c.driver.ExportDMABuf)
	b := &block{Allocation: a, slotSize: slotSize, slots: make([]*memory, size/slotSize)}
	for slot := len(b.slots) - 1; slot >= 0; slot-- {
		b.vacant = append(b.vacant, slot)
	}
	return b, nil
}

// close takes b off the list of slabs with room.
func (h *heap) close(b *block) {
	open := slices.DeleteFunc(h.open[b.slotSize], func(other *block) bool { return other == b })
	h.open[b.slotSize] = open
	if len(open) == 0 {
		delete(h.open, b.slotSize)
	}
}

// own returns gorun's block for a, or nil. The caller holds the lock.
func (h *heap) own(a Allocation) *block {
	if b := h.at(a.Base); b != nil && b.ID == a.ID {
		return b
	}
	return nil
}

// holding returns the memory in b that has n bytes at addr. The caller holds the heap's lock.
func (b *block) holding(addr uint64, n int) (*memory, error) {
	slot := int(addr-b.Base) / b.slotSize
	if slot >= len(b.slots) || b.slots[slot] == nil {
		return nil, fault.Invalid("%#x is not allocated on %v", addr, b.Context.device)
	}
	m := b.slots[slot]
	return m, fits(addr, n, m.base, m.size)
}

// fits refuses n bytes at addr if they pass the end of the allocation at base.
func fits(addr uint64, n int, base uint64, size int) error {
	if room := size - int(addr-base); n > room {
		return fault.Invalid("%d bytes at %#x pass the end of their allocation, which has %d from there", n, addr, max(room, 0))
	}
	return nil
}

func (m *memory) free() error {
	if m.freed.Swap(true) {
		return fault.Invalid("the device slice at %#x has already been freed", m.base)
	}
	c, b := m.context, m.block
	if b == nil {
		return nil
	}
	var err error
	if len(b.slots) > 1 { // the slot may be handed out again at once
		err = c.driver.WaitAll()
	}
	if watchers, empty := c.heap.vacate(m); empty {
		for f := range watchers {
			(*f)()
		}
		owned.Remove(owned.Device, b.Base)
		err = cmp.Or(err, c.driver.Free(b.Base))
	}
	if err != nil {
		return fmt.Errorf("freeing %d bytes on %v: %w", m.size, c.device, err)
	}
	return nil
}

// vacate gives up the slot of m. If that leaves its block empty, the block ends, and its
// watchers are returned.
func (h *heap) vacate(m *memory) (watchers map[*func()]struct{}, empty bool) {
	h.Lock()
	defer h.Unlock()
	b := m.block
	slot := int(m.base-b.Base) / b.slotSize
	b.slots[slot], b.vacant = nil, append(b.vacant, slot)
	if len(b.vacant) < len(b.slots) {
		if len(b.vacant) == 1 {
			h.open[b.slotSize] = append(h.open[b.slotSize], b)
		}
		return nil, false
	}
	h.close(b)
	i := h.search(b.Base)
	h.blocks = slices.Delete(h.blocks, i, i+1)
	watchers, b.watchers = b.watchers, nil
	return watchers, true
}

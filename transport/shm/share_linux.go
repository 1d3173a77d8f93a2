package shm

import (
	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
)

// A view will not do for memory that the program sees: it is shared between allocations, and its addresses
// are used again. So an attachment takes its addresses as an allocation of this rank's does.
type attachment struct {
	heap       *heap
	allocation *allocation
}

// Attach implements contract.Sharer. It is not called during Close.
func (l *Link) Attach(rank int, key []byte, n int) ([]byte, contract.Attachment, error) {
	_, mapping, err := l.Map(rank, key, n, contract.Buffer{}) // which checks the key against the file
	if err != nil {
		return nil, nil, err
	}
	mapping.Unmap()
	at, _ := parseHeapRef(key)
	a := &attachment{heap: &l.heap}
	memory, err := l.withRoom(func() ([]byte, error) { return a.open(l.views.heaps[l.index[rank]].fd, at.allocation) })
	if err != nil {
		return nil, nil, err
	}
	return memory[at.offset-at.allocation.lo:][:n:n], a, nil
}

func (a *attachment) open(fd int, part span) (memory []byte, err error) {
	a.heap.mu.Lock()
	defer a.heap.mu.Unlock()
	if a.allocation, err = a.heap.mapPart(fd, part); err != nil {
		return nil, err
	}
	a.allocation.attached = true
	_ = unix.Madvise(a.memory(), unix.MADV_DONTDUMP) // it is in its owner's core dump
	return a.memory(), nil
}

func (a *attachment) memory() []byte {
	return memoryAt(span{a.allocation.address, a.allocation.address + a.allocation.part.len()})
}

func (a *attachment) Detach() error { return orphan(a.memory()) }

func (a *attachment) Free() {
	if err := a.Detach(); err != nil {
		_ = unix.Mprotect(a.memory(), unix.PROT_NONE) // a fault is better than a store to the owner's next allocation
	}
	a.heap.mu.Lock()
	defer a.heap.mu.Unlock()
	a.heap.retire(a.allocation)
}

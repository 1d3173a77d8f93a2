package gpu

import (
	"fmt"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/driver"
)

// Handle names an allocation to other processes on this host. It is a [64]byte,
// and every byte counts.
type Handle = driver.Handle

// StreamOf returns the stream of a buffer of device memory, or nil for any other.
// Its Context().Device().Info().UUID tells the device apart across processes.
func StreamOf(b contract.Buffer) *Stream {
	q, _ := b.Space.(*Stream)
	return q
}

// Allocation is a whole block of device memory. Two values are equal only if they
// are the same block: ID differs when an address is freed and allocated again, by
// gorun or by another library.
type Allocation struct {
	Context *Context
	Base    uint64
	Size    int
	ID      uint64
}

// AllocationOf returns the allocation that holds b. It does not allocate.
func AllocationOf(b contract.Buffer) (Allocation, error) {
	q := StreamOf(b)
	if q == nil {
		return Allocation{}, fault.Invalid("the buffer is not device memory")
	}
	c := q.context
	for i := range c.owned.recent {
		m := c.owned.recent[i].Load()
		if m != nil && b.Addr >= m.base && b.Addr+uint64(max(b.Len, 1)) <= m.base+uint64(m.size) && !m.freed.Load() && !c.removed.Load() {
			return Allocation{c, m.base, m.extent, m.id}, nil
		}
	}
	a, err := c.allocation(b.Addr, b.Len)
	c.owned.Lock()
	defer c.owned.Unlock()
	if m := c.owned.memory[a.Base]; err == nil && m != nil && m.id == a.ID { // only Free ends it
		c.owned.recent[c.owned.turn].Store(m)
		c.owned.turn = (c.owned.turn + 1) % recentAllocations
	}
	return a, err
}

// allocation asks the driver.
func (c *Context) allocation(addr uint64, n int) (Allocation, error) {
	if c.removed.Load() {
		return Allocation{}, c.gone()
	}
	e, err := c.driver.Extent(addr)
	if err != nil {
		return Allocation{}, fault.Invalid("%#x is not allocated on %v: %v", addr, c.device, err)
	}
	if room := e.Size - int(addr-e.Base); n > room {
		return Allocation{}, fault.Invalid("%d bytes at %#x pass the end of their allocation, which has %d from there", n, addr, room)
	}
	return Allocation{c, e.Base, e.Size, e.ID}, nil
}

// Export returns the handle of a. Its error is contract.ErrRefused, with the
// driver's reason; and errors.ErrUnsupported too if the driver has no IPC at all.
func (a Allocation) Export() (Handle, error) {
	h, err := a.Context.driver.Export(a.Base)
	if err != nil {
		return Handle{}, fmt.Errorf("%w: sharing memory of %v: %w", contract.ErrRefused, a.Context.device, err)
	}
	return h, nil
}

// Import maps another process's allocation, on this device or another, and
// returns its base. The Buffer for it is {Len, Space: any stream of c, Addr}.
// Errors are as for Export. A process cannot import its own handle, and should
// not import one twice into a context.
func (c *Context) Import(h Handle) (base uint64, err error) {
	if c.removed.Load() {
		return 0, fmt.Errorf("%w: %w", contract.ErrRefused, c.gone())
	}
	if base, err = c.driver.Import(h); err != nil {
		return 0, fmt.Errorf("%w: mapping a peer's memory on %v: %w", contract.ErrRefused, c.device, err)
	}
	return base, nil
}

// Unimport closes a mapping, which no queued work may use. It may wait for all of
// the device's streams.
func (c *Context) Unimport(base uint64) error {
	if c.removed.Load() {
		return c.gone()
	}
	if err := c.driver.Unimport(base); err != nil {
		return fmt.Errorf("unmapping a peer's memory on %v: %w", c.device, err)
	}
	return nil
}

// OnFree arranges for Slice.Free to call f, once, just before it gives a back to
// the driver. No lock is held then, and f may block. Calling cancel withdraws f,
// unless Free has begun.
//
// For another library's memory, or memory already freed, ok is false, f is never
// called and cancel does nothing.
func (a Allocation) OnFree(f func()) (cancel func(), ok bool) {
	c := a.Context
	c.owned.Lock()
	defer c.owned.Unlock()
	m := c.owned.memory[a.Base]
	if m == nil || m.id != a.ID {
		return func() {}, false
	}
	if m.watchers == nil {
		m.watchers = map[*func()]struct{}{}
	}
	m.watchers[&f] = struct{}{}
	return func() {
		c.owned.Lock()
		defer c.owned.Unlock()
		delete(m.watchers, &f)
	}, true
}

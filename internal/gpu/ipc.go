package gpu

import (
	"cmp"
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

// Allocation is a whole block of the driver, which may hold many small slices. Two values are
// equal only if they are the same block: ID differs when an address is freed and allocated again,
// by gorun or by another library.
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
	c.heap.Lock()
	own := c.heap.at(b.Addr)
	c.heap.Unlock()
	if own != nil && fits(b.Addr, b.Len, own.Base, own.Size) == nil && !c.removed.Load() {
		return own.Allocation, nil // the driver would take 0.3 µs
	}
	return c.allocation(b.Addr, b.Len)
}

// AnyForeign reports whether Wrap has met another library's memory in c.
func (c *Context) AnyForeign() bool { return c.anyForeign.Load() }

// allocation asks the driver.
func (c *Context) allocation(addr uint64, n int) (Allocation, error) {
	if c.removed.Load() {
		return Allocation{}, c.gone()
	}
	e, err := c.driver.Extent(addr)
	if err != nil {
		return Allocation{}, fault.Invalid("%#x is not allocated on %v: %v", addr, c.device, err)
	}
	if err := fits(addr, n, e.Base, e.Size); err != nil {
		return Allocation{}, err
	}
	return Allocation{c, e.Base, e.Size, e.ID}, nil
}

// Own reports whether gorun allocated a.
func (a Allocation) Own() bool {
	h := &a.Context.heap
	h.Lock()
	defer h.Unlock()
	return h.own(a) != nil
}

// Export returns the handle of a. Its error is contract.ErrRefused, with the
// driver's reason; and errors.ErrUnsupported too if the driver has no IPC at all.
func (a Allocation) Export() (Handle, error) {
	if granule := a.Context.device.info.Granule; a.Size < granule {
		return Handle{}, fault.New(contract.ErrRefused, "%v would leak an allocation of under %d bytes once it was shared", a.Context.device, granule)
	}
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

// Unimport waits for all of the device's streams, and closes a mapping.
func (c *Context) Unimport(base uint64) error {
	if c.removed.Load() {
		return c.gone()
	}
	// CUDA would wait as well, but with a lock that holds up this process's other calls.
	if err := cmp.Or(c.driver.WaitAll(), c.driver.Unimport(base)); err != nil {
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
	h := &a.Context.heap
	h.Lock()
	defer h.Unlock()
	b := h.own(a)
	if b == nil {
		return func() {}, false
	}
	if b.watchers == nil {
		b.watchers = map[*func()]struct{}{}
	}
	b.watchers[&f] = struct{}{}
	return func() {
		h.Lock()
		defer h.Unlock()
		delete(b.watchers, &f)
	}, true
}

package gpu

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/inuse"
)

// Context is an address space on a device.
type Context struct {
	device  *Device
	driver  driver.Context
	stream  *Stream // the default one
	removed atomic.Bool

	heap            heap
	anyForeign      atomic.Bool
	host            hostMemory
	stages, scratch pool
	asides          asides
	reducers        reducers
	peerAccess      sync.Map // *Context → a func() error that gives the outcome of reaching it
}

func newContext(d *Device, opened driver.Context) *Context {
	c := &Context{device: d, driver: opened}
	c.stream = &Stream{id: streamCount.Add(1), context: c, queue: opened.DefaultQueue()}
	c.heap.open = map[int][]*block{}
	c.makePools()
	return c
}

// Device returns the device that c is on.
func (c *Context) Device() *Device { return c.device }

// Handle returns the hipCtx_t, CUcontext or cl_context.
func (c *Context) Handle() uintptr { return c.driver.Handle() }

// Stream returns the default stream. Under HIP and CUDA it is the null stream.
func (c *Context) Stream() *Stream { return c.stream }

// Remove takes another library's context out of the map, and frees what gorun
// made in it. Slices and streams in it are invalid from then on.
func (c *Context) Remove() error {
	if primary, err := c.device.Primary(); err == nil && primary == c {
		return fault.Invalid("the primary context of %v lives as long as the process", c.device)
	}
	if err := inuse.CheckFunc("context", c.has); err != nil {
		return err
	}
	if !c.device.backend.contexts.remove(c) {
		return c.gone()
	}
	err := cmp.Or(c.stream.Wait(), c.asides.close(), c.scratch.drain())
	c.removed.Store(true)
	return cmp.Or(err, c.stream.dropTable(), c.stages.drain(), c.reducers.unload(c.driver))
}

// has reports whether b is memory of c.
func (c *Context) has(b *contract.Buffer) bool {
	q, ok := b.Space.(*Stream)
	return ok && q.context == c
}

func (c *Context) gone() error {
	return fault.Invalid("context %#x on %v has been removed", c.Handle(), c.device)
}

// Contexts returns the device's live contexts, the oldest first.
func (d *Device) Contexts() []*Context { return d.backend.contexts.on(d) }

// FindContext returns the live context with the given handle.
func FindContext(handle uintptr) (*Context, error) {
	b, err := chosen()
	if err != nil {
		return nil, err
	}
	if c := b.contexts.find(handle); c != nil {
		return c, nil
	}
	return nil, fault.Invalid("%#x is no live %s context that gorun has met", handle, b.name)
}

// Locate returns the context whose device memory holds addr, and adds it to the
// map if it is new.
func Locate(addr uint64) (*Context, error) {
	b, err := chosen()
	if err != nil {
		return nil, err
	}
	ordinal, handle, err := b.driver.Locate(addr)
	if err != nil {
		return nil, fault.Invalid("%#x is not %s device memory: %v", addr, b.name, err)
	}
	if ordinal < 0 || ordinal >= len(b.devices) {
		return nil, fault.Invalid("%#x is on %s device %d, which is not visible", addr, b.name, ordinal)
	}
	d := b.devices[ordinal]
	// The primary context goes first, or it would be taken for a stranger.
	primary, err := d.Primary()
	if err != nil || handle == 0 {
		return primary, err
	}
	if c := b.contexts.find(handle); c != nil {
		return c, nil
	}
	return b.contexts.add(newContext(d, b.driver.Adopt(ordinal, handle))), nil
}

// contextMap is the live contexts of one driver, in both directions.
type contextMap struct {
	mu       sync.RWMutex
	byHandle map[uintptr]*Context
	byDevice map[*Device][]*Context
}

// add returns c, or the context that already has its handle.
func (m *contextMap) add(c *Context) *Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.byHandle[c.Handle()]; known != nil && known.device == c.device {
		return known
	}
	if m.byHandle == nil {
		m.byHandle, m.byDevice = map[uintptr]*Context{}, map[*Device][]*Context{}
	}
	m.byHandle[c.Handle()] = c
	m.byDevice[c.device] = append(m.byDevice[c.device], c)
	return c
}

// remove reports whether c was in the map.
func (m *contextMap) remove(c *Context) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.Index(m.byDevice[c.device], c)
	if i < 0 {
		return false
	}
	m.byDevice[c.device] = slices.Delete(m.byDevice[c.device], i, i+1)
	delete(m.byHandle, c.Handle())
	return true
}

func (m *contextMap) find(handle uintptr) *Context {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.byHandle[handle]
}

func (m *contextMap) on(d *Device) []*Context {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.byDevice[d])
}

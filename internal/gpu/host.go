package gpu

import (
	"fmt"
	"math"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/native"
)

// hostMemory is the host memory that users have pinned for a context. Its keys
// keep registered Go memory alive and on the heap.
type hostMemory struct {
	sync.Mutex
	pinned map[*byte]pinning
}

type pinning struct {
	size       int
	registered bool // or else allocated
}

func (h *hostMemory) add(b []byte, registered bool) {
	if h.pinned == nil {
		h.pinned = map[*byte]pinning{}
	}
	h.pinned[&b[0]] = pinning{len(b), registered}
}

// AllocHost returns n elements of pinned host memory, cleared.
func AllocHost[T any](d *Device, n int) ([]T, error) {
	size, err := bytesFor[T](n)
	if err != nil {
		return nil, err
	}
	c, err := d.Primary()
	if err != nil {
		return nil, err
	}
	if size == 0 {
		return make([]T, n), nil
	}
	b, err := c.allocHost(size)
	if err != nil {
		return nil, err
	}
	clear(b)
	c.host.Lock()
	defer c.host.Unlock()
	c.host.add(b, false)
	return elem.FromBytes[T](b), nil
}

func (c *Context) allocHost(size int) ([]byte, error) {
	b, err := c.driver.AllocHost(size)
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes of pinned host memory for %v: %w", size, c.device, err)
	}
	return b, nil
}

// Register pins existing host memory until Unregister.
func Register[T any](d *Device, host []T) error {
	size, err := bytesFor[T](len(host))
	if err != nil {
		return err
	}
	c, err := d.Primary()
	if err != nil || size == 0 {
		return err
	}
	b := elem.AsBytes(host)
	c.host.Lock()
	defer c.host.Unlock()
	for first, p := range c.host.pinned {
		at, start := uintptr(unsafe.Pointer(first)), native.AddressOf(b)
		if at < start+uintptr(size) && start < at+uintptr(p.size) {
			return fault.Invalid("part of the host slice is pinned already")
		}
	}
	if err := c.driver.Register(b); err != nil {
		return fmt.Errorf("pinning %d bytes of host memory for %v: %w", size, d, err)
	}
	c.host.add(b, true)
	return nil
}

// FreeHost frees what AllocHost returned.
func FreeHost[T any](d *Device, host []T) error { return d.unpin(elem.AsBytes(host), false) }

// Unregister undoes Register.
func Unregister[T any](d *Device, host []T) error { return d.unpin(elem.AsBytes(host), true) }

func (d *Device) unpin(b []byte, registered bool) error {
	c, err := d.Primary()
	if err != nil || len(b) == 0 {
		return err
	}
	release, origin := c.driver.FreeHost, "came from AllocHost"
	if registered {
		release, origin = c.driver.Unregister, "was given to Register"
	}
	c.host.Lock()
	defer c.host.Unlock()
	if c.host.pinned[&b[0]] != (pinning{len(b), registered}) {
		return fault.Invalid("the host slice is not a whole one that %s for %v, or it has been released", origin, d)
	}
	if err := release(b); err != nil {
		return fmt.Errorf("releasing pinned host memory of %v: %w", d, err)
	}
	delete(c.host.pinned, &b[0])
	return nil
}

// stagePool is the pinned buffers that Stage lends. Their sizes are powers of two.
type stagePool struct {
	sync.Mutex
	idle      [bits.UintSize][][]byte // by the logarithm of the size
	idleBytes int
	lent      map[*byte]int // the logarithm, by first byte
}

// Stage lends n bytes of pinned host memory, until Unstage on any stream of the
// same context.
func (q *Stream) Stage(n int) ([]byte, error) {
	if err := q.check(); err != nil {
		return nil, err
	}
	if n < 0 || n > math.MaxInt/2 {
		return nil, fault.Invalid("the length is %d", n)
	}
	class := bits.Len(uint(max(n, smallestStage) - 1))
	p := &q.context.stages
	b := p.take(class)
	if b == nil {
		var err error
		if b, err = q.context.allocHost(1 << class); err != nil {
			return nil, err
		}
	}
	p.Lock()
	defer p.Unlock()
	if p.lent == nil {
		p.lent = map[*byte]int{}
	}
	p.lent[&b[0]] = class
	return b[:n], nil
}

func (p *stagePool) take(class int) []byte {
	p.Lock()
	defer p.Unlock()
	last := len(p.idle[class]) - 1
	if last < 0 {
		return nil
	}
	b := p.idle[class][last]
	p.idle[class], p.idleBytes = p.idle[class][:last], p.idleBytes-len(b)
	return b
}

// Unstage takes back what Stage lent, or a prefix of it. No queued work may use
// it. Anything else is ignored.
func (q *Stream) Unstage(b []byte) {
	p, first := &q.context.stages, unsafe.SliceData(b)
	p.Lock()
	class, ok := p.lent[first]
	if !ok {
		p.Unlock()
		return
	}
	delete(p.lent, first)
	b = unsafe.Slice(first, 1<<class)
	keep := p.idleBytes+len(b) <= idleStages
	if keep {
		p.idle[class], p.idleBytes = append(p.idle[class], b), p.idleBytes+len(b)
	}
	p.Unlock()
	if !keep && !q.context.removed.Load() {
		_ = q.context.driver.FreeHost(b) // it fails only in a broken context, which the next call reports
	}
}

// drain frees the idle buffers.
func (p *stagePool) drain(d driver.Memory) (err error) {
	for class := range p.idle {
		for b := p.take(class); b != nil; b = p.take(class) {
			err = firstError(err, d.FreeHost(b))
		}
	}
	return err
}

package gpu

import (
	"cmp"
	"math"
	"math/bits"
	"sync"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/native"
)

// pool lends buffers whose sizes are powers of two, so that a few serve every length.
type pool struct {
	smallest int
	alloc    func(size int) (addr uint64, err error)
	free     func(addr uint64, size int) error

	mu        sync.Mutex
	idle      [bits.UintSize][]uint64 // by the logarithm of the size
	idleBytes int
	lent      map[uint64]int // the logarithm, by address
}

func (p *pool) lend(n int) (uint64, error) {
	if n < 0 || n > math.MaxInt/2 {
		return 0, fault.Invalid("the length is %d", n)
	}
	class := bits.Len(uint(max(n, p.smallest) - 1))
	addr, ok := p.take(class)
	if !ok {
		var err error
		if addr, err = p.alloc(1 << class); err != nil {
			return 0, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lent == nil {
		p.lent = map[uint64]int{}
	}
	p.lent[addr] = class
	return addr, nil
}

func (p *pool) take(class int) (addr uint64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle[class]) - 1
	if last < 0 {
		return 0, false
	}
	addr = p.idle[class][last]
	p.idle[class], p.idleBytes = p.idle[class][:last], p.idleBytes-1<<class
	return addr, true
}

// takeBack ignores an address that is not lent.
func (p *pool) takeBack(addr uint64) {
	p.mu.Lock()
	class, lent := p.lent[addr]
	delete(p.lent, addr)
	keep := lent && p.idleBytes+1<<class <= idleLoans
	if keep {
		p.idle[class], p.idleBytes = append(p.idle[class], addr), p.idleBytes+1<<class
	}
	p.mu.Unlock()
	if lent && !keep {
		_ = p.free(addr, 1<<class) // it fails only in a broken context, which the next call reports
	}
}

// drain frees the idle buffers.
func (p *pool) drain() (err error) {
	for class := range p.idle {
		for addr, ok := p.take(class); ok; addr, ok = p.take(class) {
			err = cmp.Or(err, p.free(addr, 1<<class))
		}
	}
	return err
}

func (c *Context) makePools() {
	c.stages.smallest = smallestStage
	c.stages.alloc = func(size int) (uint64, error) {
		b, err := c.allocHost(size)
		return contract.Address(b), err
	}
	c.stages.free = func(addr uint64, size int) error { return c.freeHost(native.Memory(uintptr(addr), size)) }

	c.scratch.smallest = smallestScratch
	c.scratch.alloc = func(size int) (uint64, error) {
		m, err := c.alloc(size)
		if err != nil {
			return 0, err
		}
		return m.base, nil
	}
	c.scratch.free = func(addr uint64, size int) error {
		c.heap.Lock()
		m, err := c.heap.at(addr).holding(addr, size)
		c.heap.Unlock()
		if err != nil {
			return err
		}
		return m.free()
	}
}

// Stage lends n bytes of pinned host memory, until Unstage on any stream of the
// same context.
func (q *Stream) Stage(n int) ([]byte, error) {
	if err := q.check(); err != nil {
		return nil, err
	}
	addr, err := q.context.stages.lend(n)
	if err != nil {
		return nil, err
	}
	return native.Memory(uintptr(addr), max(n, 1))[:n], nil
}

// Unstage takes back what Stage lent, or a prefix of it. No queued work may use
// it. Anything else is ignored.
func (q *Stream) Unstage(b []byte) {
	if !q.context.removed.Load() {
		q.context.stages.takeBack(contract.Address(b))
	}
}

// Scratch is Stage for device memory.
func (q *Stream) Scratch(n int) (contract.Buffer, error) {
	if err := q.check(); err != nil {
		return contract.Buffer{}, err
	}
	addr, err := q.context.scratch.lend(n)
	if err != nil {
		return contract.Buffer{}, err
	}
	return contract.Buffer{Len: n, Space: q, Addr: addr}, nil
}

// Unscratch is Unstage for device memory.
func (q *Stream) Unscratch(b contract.Buffer) {
	if !q.context.removed.Load() {
		q.context.scratch.takeBack(b.Addr)
	}
}

package gpu

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/kernel"
)

// reduction is what a stream reuses from one Reduce to the next.
type reduction struct {
	sync.Mutex
	addresses []uint64
	job       kernel.Job
	args      [1]driver.Arg
	launch    driver.Launch

	// table holds the addresses on the device when the job has no room for them.
	// The stream's order keeps one upload from overtaking the last kernel.
	table contract.Buffer
}

// Reduce queues ((srcs[0] op srcs[1]) op srcs[2])… into every one of dsts, as one
// kernel, however many there are. The first use of a kind and op in a context
// compiles that kernel, or takes it from the cache on disk.
//
// A buffer in another context of this process that this one cannot reach gives
// contract.ErrRefused, and nothing is queued.
func (q *Stream) Reduce(kind elem.Kind, op elem.Op, dsts, srcs []contract.Buffer) error {
	if err := q.checkReduce(kind, op, dsts, srcs); err != nil || len(dsts) == 0 || srcs[0].Len == 0 {
		return err
	}
	variant := kernel.For(kind, op)
	function, err := q.context.reducer(variant)
	if err != nil {
		return fmt.Errorf("building the kernel for %v of %v on %v: %w", op, kind, q.context.device, err)
	}

	r := &q.reduction
	r.Lock()
	defer r.Unlock()
	r.addresses = r.addresses[:0]
	for _, group := range [...][]contract.Buffer{srcs, dsts} {
		for i := range group {
			r.addresses = append(r.addresses, group[i].Addr)
		}
	}
	threads := r.job.Plan(variant, srcs[0].Len, len(srcs), r.addresses)
	if len(r.addresses) > kernel.Slots {
		if err := q.uploadTable(); err != nil {
			return err
		}
		r.job.Table = r.table.Addr
		r.addresses = append(r.addresses, r.table.Addr)
	}
	r.args[0] = driver.Arg{Value: r.job.Bytes()}
	r.launch = driver.Launch{
		Blocks:   [3]int{min((threads+reduceThreads-1)/reduceThreads, reduceBlocks), 1, 1},
		Threads:  [3]int{reduceThreads, 1, 1},
		Args:     r.args[:],
		Indirect: r.addresses,
	}
	if err := q.count(q.context.driver.Launch(q.queue, function, &r.launch)); err != nil {
		return fmt.Errorf("launching %v of %v on %v: %w", op, kind, q.context.device, err)
	}
	return nil
}

// checkReduce refuses what would fault in the kernel, since that breaks the
// context for good.
func (q *Stream) checkReduce(kind elem.Kind, op elem.Op, dsts, srcs []contract.Buffer) error {
	if err := q.check(); err != nil {
		return err
	}
	switch {
	case !kind.Has(op):
		return fault.Invalid("%v is not defined on %v", op, kind)
	case len(srcs) == 0:
		return fault.Invalid("a reduction of no sources")
	case srcs[0].Len%kind.Size() != 0:
		return fault.Invalid("%d bytes are not a whole number of %v", srcs[0].Len, kind)
	}
	size, misaligned := srcs[0].Len, uint64(kernel.Alignment(kind)-1)
	for _, group := range [...][]contract.Buffer{srcs, dsts} {
		for i := range group {
			switch b := &group[i]; {
			case b.Len != size:
				return fault.Invalid("a reduction of buffers of %d and %d bytes", size, b.Len)
			case size == 0:
			case StreamOf(*b) == nil:
				return fault.Invalid("a reduction on a device of a buffer in host memory")
			case b.Addr&misaligned != 0:
				return fault.Invalid("%#x is not aligned for %v", b.Addr, kind)
			default:
				if err := q.reach(*b); err != nil {
					return fmt.Errorf("%w: from %v to %v: %w", contract.ErrRefused, q.context.device, StreamOf(*b).context.device, err)
				}
			}
		}
	}
	return nil
}

func (q *Stream) uploadTable() error {
	r := &q.reduction
	host := contract.Host(elem.AsBytes(slices.Clone(r.addresses)))
	if r.table.Len < host.Len {
		if err := q.freeTable(); err != nil {
			return err
		}
		addr, err := q.context.driver.Alloc(2 * host.Len)
		if err != nil {
			return fmt.Errorf("allocating a table of addresses on %v: %w", q.context.device, err)
		}
		r.table = contract.Buffer{Len: 2 * host.Len, Space: q, Addr: addr}
	}
	return q.Copy(r.table, host)
}

func (q *Stream) dropTable() error {
	q.reduction.Lock()
	defer q.reduction.Unlock()
	return q.freeTable()
}

func (q *Stream) freeTable() error {
	table := q.reduction.table
	if table.Len == 0 {
		return nil
	}
	q.reduction.table = contract.Buffer{}
	return q.context.driver.Free(table.Addr)
}

// reducers is the reduction kernels that a context has loaded.
type reducers [elem.Complex128 + 1][elem.Xor + 1]struct {
	sync.Mutex // held while it is built
	module     driver.Module
	function   atomic.Uintptr
}

func (c *Context) reducer(v kernel.Variant) (driver.Function, error) {
	r := &c.reducers[v.Kind][v.Op]
	if f := r.function.Load(); f != 0 {
		return driver.Function(f), nil
	}
	r.Lock()
	defer r.Unlock()
	if f := r.function.Load(); f != 0 {
		return driver.Function(f), nil
	}
	module, err := c.buildReducer(v)
	if err != nil {
		return 0, err
	}
	f, err := c.driver.Function(module, kernel.Entry)
	if err != nil {
		return 0, firstError(err, c.driver.Unload(module))
	}
	r.module = module
	r.function.Store(uintptr(f))
	return f, nil
}

func (rs *reducers) unload(d driver.Kernels) (err error) {
	for kind := range rs {
		for op := range rs[kind] {
			r := &rs[kind][op]
			r.Lock()
			if r.function.Swap(0) != 0 {
				err = firstError(err, d.Unload(r.module))
			}
			r.Unlock()
		}
	}
	return err
}

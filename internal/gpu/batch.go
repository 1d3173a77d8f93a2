package gpu

import (
	"cmp"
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

// launchState is what a stream reuses from one batch to the next.
type launchState struct {
	sync.Mutex
	words, addresses []uint64
	job              kernel.Job
	args             [1]driver.Arg
	launch           driver.Launch

	// table holds the words on the device when the job has no room for them.
	// The stream's order keeps one upload from overtaking the last kernel.
	table contract.Buffer
}

// Launch implements contract.Space. The first use of a kind and op in a context compiles that
// kernel, or takes it from the cache on disk.
//
// A buffer in another context of this process that this one cannot reach gives
// contract.ErrRefused, and nothing is queued.
func (q *Stream) Launch(b *contract.Batch) error {
	if err := q.check(); err != nil {
		return err
	}
	if len(b.Operands) == 0 {
		return nil
	}
	if err := q.checkBatch(b); err != nil {
		return err
	}
	r, variant := &q.launchState, kernel.For(b.Kind, b.Op)
	r.Lock()
	defer r.Unlock()
	r.words = r.job.Plan(variant, b, r.words[:0])
	if r.job.Runs == 0 || b.Destinations == 0 {
		return nil
	}
	r.addresses = r.addresses[:0]
	for i := range b.Operands {
		if b.Operands[i].Len > 0 {
			r.addresses = append(r.addresses, b.Operands[i].Addr)
		}
	}
	if len(r.words) > kernel.Slots {
		if err := q.uploadTable(); err != nil {
			return err
		}
		r.job.Table = r.table.Addr
		r.addresses = append(r.addresses, r.table.Addr)
	}
	return q.launchJob(variant, r.job.Grid())
}

// Convert implements contract.Space.
func (q *Stream) Convert(kind elem.Kind, dst, src contract.Buffer) error {
	if err := cmp.Or(q.check(), q.reach(dst), q.reach(src)); err != nil || src.Len == 0 {
		return err
	}
	r := &q.launchState
	r.Lock()
	defer r.Unlock()
	r.addresses = append(r.addresses[:0], dst.Addr, src.Addr)
	return q.launchJob(kernel.Variant{Kind: kind}, r.job.PlanConversion(dst, src))
}

// launchJob queues the job in launchState. The caller holds its lock.
func (q *Stream) launchJob(v kernel.Variant, blocks int) error {
	function, err := q.context.reducer(v)
	if err != nil {
		return fmt.Errorf("building the kernel for %v on %v: %w", v, q.context.device, err)
	}
	r := &q.launchState
	r.args[0] = driver.Arg{Value: r.job.Bytes()}
	r.launch = driver.Launch{Blocks: [3]int{blocks, 1, 1}, Threads: [3]int{kernel.Width, 1, 1}, Args: r.args[:], Indirect: r.addresses}
	if err := q.count(q.context.driver.Launch(q.queue, function, &r.launch)); err != nil {
		return fmt.Errorf("launching %v on %v: %w", v, q.context.device, err)
	}
	return nil
}

// checkBatch refuses what would fault in the kernel, since that breaks the
// context for good.
func (q *Stream) checkBatch(b *contract.Batch) error {
	kind, stride := b.Kind, b.Sources+b.Destinations
	switch {
	case b.Sources < 1 || len(b.Operands)%stride != 0 || b.Op == 0 && b.Sources > 1:
		return fault.Invalid("%d operands are not runs of %d sources and %d destinations", len(b.Operands), b.Sources, b.Destinations)
	case b.Op == 0:
		kind = elem.Uint8
	case !kind.Has(b.Op):
		return fault.Invalid("%v is not defined on %v", b.Op, kind)
	}
	misaligned := uint64(kernel.Alignment(kind) - 1)
	for run := range slices.Chunk(b.Operands, stride) {
		size := run[0].Len
		if size%kind.Size() != 0 {
			return fault.Invalid("%d bytes are not a whole number of %v", size, kind)
		}
		for i := range run {
			switch o := &run[i]; {
			case o.Len != size:
				return fault.Invalid("a run of buffers of %d and %d bytes", size, o.Len)
			case size == 0:
			case StreamOf(*o) == nil:
				return fault.Invalid("a kernel cannot work on a buffer in host memory")
			case o.Addr&misaligned != 0:
				return fault.Invalid("%#x is not aligned for %v", o.Addr, kind)
			default:
				if err := q.context.Reach(StreamOf(*o).context); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (q *Stream) uploadTable() error {
	r := &q.launchState
	host := contract.Host(elem.AsBytes(slices.Clone(r.words)))
	if r.table.Len < host.Len {
		if err := q.freeTable(); err != nil {
			return err
		}
		size := max(2*host.Len, smallestTable)
		addr, err := q.context.driver.Alloc(size)
		if err != nil {
			return fmt.Errorf("allocating a table of addresses on %v: %w", q.context.device, err)
		}
		r.table = contract.Buffer{Len: size, Space: q, Addr: addr}
	}
	return q.Copy(r.table, host)
}

func (q *Stream) dropTable() error {
	q.launchState.Lock()
	defer q.launchState.Unlock()
	return q.freeTable()
}

func (q *Stream) freeTable() error {
	table := q.launchState.table
	if table.Len == 0 {
		return nil
	}
	q.launchState.table = contract.Buffer{}
	return q.context.driver.Free(table.Addr)
}

// reducers is the variants of the kernel that a context has loaded.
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
		return 0, cmp.Or(err, c.driver.Unload(module))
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
				err = cmp.Or(err, d.Unload(r.module))
			}
			r.Unlock()
		}
	}
	return err
}

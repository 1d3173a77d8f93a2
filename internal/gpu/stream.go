package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/driver"
)

// Stream is an ordered queue of work in one context. It is a contract.Space.
//
// Copy and Launch order their work on this stream alone. The caller waits for the
// other streams of the buffers that it passes.
type Stream struct {
	id      uint64
	context *Context
	queue   driver.Queue
	owned   bool // Close destroys the queue
	private bool // no user has it
	closed  atomic.Bool

	// queued counts what this package has queued, and finished what a wait has seen the end of.
	queued, finished atomic.Uint64

	// held keeps the host memory of queued copies from the collector.
	held struct {
		sync.Mutex
		memory  [][]byte
		dropped int // how many came before memory[0]
	}
	launchState launchState
}

var _ contract.Space = (*Stream)(nil)

var streamCount atomic.Uint64

// disclosed says that an address or a stream has passed to or from another library. Until then
// such a library may use the null stream, but knows of nothing that is gorun's.
var disclosed atomic.Bool

func disclose() {
	if !disclosed.Load() { // a store each time would move the cache line between cores
		disclosed.Store(true)
	}
}

// NewStream makes a stream that waits for no other, the default one included.
func (c *Context) NewStream() (*Stream, error) { return c.newStream(false) }

func (c *Context) newStream(urgent bool) (*Stream, error) {
	if c.removed.Load() {
		return nil, c.gone()
	}
	queue, err := c.driver.NewQueue(urgent)
	if err != nil {
		return nil, fmt.Errorf("making a stream on %v: %w", c.device, err)
	}
	return &Stream{id: streamCount.Add(1), context: c, queue: queue, owned: true}, nil
}

// asides is a context's streams for the library's own work, each made on first use. They are
// urgent, so that communication does not queue behind a long kernel of the user's.
type asides struct {
	sync.Mutex
	streams [contract.Directions]atomic.Pointer[Stream]
}

// Aside implements contract.Space.
func (q *Stream) Aside(d contract.Direction) (contract.Space, error) {
	aside, err := q.context.aside(d)
	if err != nil {
		return nil, err
	}
	return aside, nil
}

func (c *Context) aside(d contract.Direction) (*Stream, error) {
	slot := &c.asides.streams[d]
	if q := slot.Load(); q != nil {
		return q, nil
	}
	c.asides.Lock()
	defer c.asides.Unlock()
	if slot.Load() == nil {
		q, err := c.newStream(true)
		if err != nil {
			return nil, err
		}
		q.private = true
		slot.Store(q)
	}
	return slot.Load(), nil
}

func (a *asides) close() (err error) {
	for i := range a.streams {
		if q := a.streams[i].Load(); q != nil {
			err = cmp.Or(err, q.Close())
		}
	}
	return err
}

// WrapStream returns another library's stream, in whichever of d's live contexts
// it belongs to. The handle 0 is the default stream.
func (d *Device) WrapStream(handle uintptr) (*Stream, error) {
	primary, err := d.Primary()
	if err != nil {
		return nil, err
	}
	if handle == 0 {
		return primary.stream, nil
	}
	disclose()
	for _, c := range d.Contexts() {
		if err = c.driver.CheckQueue(driver.Queue(handle)); err == nil {
			return &Stream{id: streamCount.Add(1), context: c, queue: driver.Queue(handle)}, nil
		}
	}
	return nil, fault.Invalid("%#x is not a stream of %v: %v", handle, d, err)
}

// Context returns the context that q works in.
func (q *Stream) Context() *Context { return q.context }

// Handle returns the hipStream_t, CUstream or cl_command_queue.
func (q *Stream) Handle() uintptr {
	disclose()
	return uintptr(q.queue)
}

// ID tells q from every other Stream that this process has had.
func (q *Stream) ID() uint64 { return q.id }

// Quiet implements contract.Space.
func (q *Stream) Quiet() bool {
	return q.check() == nil && q.finished.Load() == q.queued.Load() && (q.private || !disclosed.Load())
}

// count takes the driver's answer to a call that queues work. One that failed may have queued some.
func (q *Stream) count(err error) error {
	q.queued.Add(1)
	return err
}

func (q *Stream) check() error {
	switch {
	case q == nil || q.context == nil:
		return fault.Invalid("the stream is nil or did not come from a device")
	case q.closed.Load():
		return fault.Invalid("the stream has been closed")
	case q.context.removed.Load():
		return q.context.gone()
	}
	return nil
}

// Wait returns when everything on the queue has finished. On an idle stream it is one query.
func (q *Stream) Wait() error {
	if err := q.check(); err != nil {
		return err
	}
	return q.wait()
}

func (q *Stream) wait() error {
	at := q.position()
	if err := q.context.driver.Wait(q.queue); err != nil {
		return fmt.Errorf("waiting for %v: %w", q.context.device, err)
	}
	q.reached(at)
	return nil
}

// position is how much had been queued and held at some moment.
type position struct {
	queued uint64
	held   int
}

func (q *Stream) position() position {
	q.held.Lock()
	defer q.held.Unlock()
	return position{q.queued.Load(), q.held.dropped + len(q.held.memory)}
}

// reached notes that the work before a position has finished.
func (q *Stream) reached(at position) {
	held := &q.held
	held.Lock()
	defer held.Unlock()
	q.finished.Store(max(q.finished.Load(), at.queued))
	if n := at.held - held.dropped; n > 0 {
		held.memory, held.dropped = slices.Delete(held.memory, 0, n), at.held
	}
}

// hold keeps b alive until a Wait that starts later has returned.
func (q *Stream) hold(b []byte) {
	q.held.Lock()
	defer q.held.Unlock()
	q.held.memory = append(q.held.memory, b)
}

// Close waits for q and ends its use. A wrapped stream is left to its owner.
func (q *Stream) Close() error {
	if err := q.check(); err != nil {
		return err
	}
	if q == q.context.stream {
		return fault.Invalid("the default stream cannot be closed")
	}
	if q.closed.Swap(true) {
		return q.check()
	}
	err := cmp.Or(q.wait(), q.dropTable())
	if q.owned {
		err = cmp.Or(err, q.context.driver.CloseQueue(q.queue))
	}
	return err
}

// Copy queues a copy of src.Len bytes. The two must not overlap, unless they are
// the same.
func (q *Stream) Copy(dst, src contract.Buffer) error {
	if err := q.check(); err != nil {
		return err
	}
	switch {
	case dst.Block != nil || src.Block != nil:
		return fault.Invalid("a device cannot copy a strided block")
	case dst.Len < src.Len:
		return fault.Invalid("a copy of %d bytes into %d", src.Len, dst.Len)
	case src.Len == 0 || dst.Address() == src.Address():
		return nil
	case dst.Plain() && src.Plain():
		return q.copyHost(dst, src)
	case q.reach(dst) != nil || q.reach(src) != nil:
		return q.bounce(dst, src)
	}
	if err := q.count(q.context.driver.Copy(q.queue, dst.Address(), src.Address(), src.Len)); err != nil {
		return fmt.Errorf("copying %d bytes on %v: %w", src.Len, q.context.device, err)
	}
	if dst.Plain() {
		q.hold(dst.Bytes())
	} else if src.Plain() {
		q.hold(src.Bytes())
	}
	return nil
}

func (q *Stream) copyHost(dst, src contract.Buffer) error {
	if err := q.wait(); err != nil {
		return err
	}
	copy(dst.Bytes(), src.Bytes())
	return nil
}

// reach reports whether work on q can use b.
func (q *Stream) reach(b contract.Buffer) error {
	if other := StreamOf(b); other != nil {
		return q.context.Reach(other.context)
	}
	return nil
}

// bounce copies through the host, between contexts that cannot reach each other.
func (q *Stream) bounce(dst, src contract.Buffer) error {
	if err := q.wait(); err != nil {
		return err
	}
	host := make([]byte, min(src.Len, bouncePiece))
	for lo := 0; lo < src.Len; lo += len(host) {
		hi := min(lo+len(host), src.Len)
		piece := contract.Host(host[:hi-lo])
		if err := q.copyNow(src, piece, src.Slice(lo, hi)); err != nil {
			return err
		}
		if err := q.copyNow(dst, dst.Slice(lo, hi), piece); err != nil {
			return err
		}
	}
	return nil
}

// copyNow copies and waits, on the stream of near if it has one.
func (q *Stream) copyNow(near, dst, src contract.Buffer) error {
	if own := StreamOf(near); own != nil {
		q = own
	}
	if err := q.Copy(dst, src); err != nil {
		return err
	}
	return q.wait()
}

package comm

import (
	"math"
	"unsafe"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/inuse"
)

// Alloc returns n zeroed elements that the library reads and writes in place from this host's
// other ranks, so that calls on them, or on any part of them, skip a copy (MPI_Alloc_mem). Those
// ranks' own code cannot reach them. It is not collective. The slice is an ordinary one, except
// that only [Free] gives its memory back. It outlives Close.
func Alloc[T any](c *Comm, n int) ([]T, error) {
	memory, err := alloc[T](c, n)
	if err != nil {
		return nil, c.failure("Alloc", err)
	}
	return memory, nil
}

func alloc[T any](c *Comm, n int) ([]T, error) {
	var zero T
	o, size := host[T](nil), int(unsafe.Sizeof(zero))
	var memory []byte
	var err error
	switch {
	case !c.valid():
		err = errNilComm
	case o.err != nil:
		err = o.err
	case n < 0 || n > math.MaxInt/o.size:
		err = fault.Invalid("n is %d", n)
	case c.context.Closed():
		err = engine.ErrClosed
	case n == 0 || size == 0:
		return make([]T, n), nil
	default:
		memory, err = c.job.alloc(n * size)
	}
	if err != nil {
		return nil, err
	}
	inuse.Freeable(memory)
	return elem.FromBytes[T](memory), nil
}

// Free gives back a slice from [Alloc], through any communicator of the job, closed or not
// (MPI_Free_mem). While a request or a collective is using any of it, the error is [ErrInvalid]
// and the memory stays. A later use of the slice reaches no other data, but is a fault once a
// limit on the address space has made the process give up its addresses.
func Free[T any](c *Comm, buf []T) error {
	if err := c.free(elem.AsBytes(buf[:cap(buf)])); err != nil {
		return c.failure("Free", err)
	}
	return nil
}

func (c *Comm) free(memory []byte) error {
	if !c.valid() {
		return errNilComm
	}
	if len(memory) == 0 {
		return nil
	}
	if err := inuse.Check(contract.Host(memory)); err != nil {
		return err
	}
	return c.job.Allocator.Free(memory)
}

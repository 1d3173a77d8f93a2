package comm

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/gorun/gorun/internal/engine"
)

// Request is an operation in progress (MPI_Request). It owns its buffer until it has
// finished, and advances whether or not anything waits for it. A nil Request has finished.
type Request struct {
	ticket engine.Ticket // and nothing else, so that one can stand for the other
}

func requestOf(t *engine.Ticket) *Request { return (*Request)(unsafe.Pointer(t)) }

func ticketsOf(requests []*Request) []*engine.Ticket {
	return unsafe.Slice((**engine.Ticket)(unsafe.Pointer(unsafe.SliceData(requests))), len(requests))
}

func failed(err error) *Request { return requestOf(engine.Over(0, 0, err)) }

func outward(n, wildcard int) int {
	if n == engine.Any {
		return wildcard
	}
	return n
}

// Wait waits for r and returns its outcome, as often as it is asked (MPI_Wait). If ctx ends
// first, only the wait ends: r goes on, and still owns its buffer. The Status is a
// receive's, and otherwise zero.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	switch {
	case ctx == nil:
		return Status{}, failure(nil, "Wait", errNilContext)
	case r == nil:
		return Status{}, nil
	}
	o, ok := r.ticket.Wait(ctx)
	if !ok {
		return Status{}, failure(r.ticket.Context(), "Wait", ctx.Err())
	}
	if o.Err != nil && o.Call != "" {
		o.Err = failure(r.ticket.Context(), describe(o.Call, o.Sending, outward(o.Peer, AnySource), outward(o.WantedTag, AnyTag)), o.Err)
	}
	return Status{o.Source, o.Tag, o.Count}, o.Err
}

// Done returns a channel that is closed when r has finished, for use in a select (MPI_Test).
// Wait then returns at once.
func (r *Request) Done() <-chan struct{} {
	if r == nil {
		r = new(Request)
	}
	return r.ticket.Done()
}

// WaitAll waits for all the requests (MPI_Waitall). If one fails or ctx ends, it cancels the
// rest, waits for them and returns that error, so on return no request owns a buffer.
func WaitAll(ctx context.Context, requests ...*Request) error {
	var err, cause error
	if ctx == nil {
		err = failure(nil, "WaitAll", errNilContext)
	} else if first, waiting := engine.WaitAll(ctx, ticketsOf(requests)); waiting != nil {
		err, cause = failure(waiting, "WaitAll", ctx.Err()), ctx.Err()
	} else if first != nil {
		_, err = requestOf(first).Wait(ctx)
	} else {
		return nil
	}
	if cause == nil {
		cause = fmt.Errorf("%w by WaitAll after: %s", context.Canceled, err.Error())
	}
	for _, r := range requests {
		if r != nil {
			r.ticket.Cancel(cause)
		}
	}
	for _, r := range requests {
		_, _ = r.Wait(context.Background())
	}
	return err
}

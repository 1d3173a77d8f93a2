package engine

import (
	"context"
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// Handle is a caller's hold on a request that goes on without it. A program may keep it for ever,
// so it is garbage afterwards, and is kept small: a request that succeeds leaves its status here,
// and is used again. The zero Handle has succeeded.
type Handle struct {
	request *Request      // never changes, but is no longer this handle's once status is set
	status  atomic.Uint64 // 0, or a packedStatus
}

// A packedStatus is, from its top, a set bit and then the source, the tag and the count. A request
// whose status does not fit stays with its handle, as one that has failed does.
type packedStatus uint64

const sourceBits, tagBits, countBits = 16, 24, 23

func (s packedStatus) outcome() Outcome {
	return Outcome{
		Source: int(s >> (tagBits + countBits) & (1<<sourceBits - 1)),
		Tag:    int(s >> countBits & (1<<tagBits - 1)),
		Count:  int(s & (1<<countBits - 1)),
	}
}

// Outcome is how a handle's request ended.
type Outcome struct {
	Source, Tag, Count int
	Err                error
	Void               bool // see Context.Void

	// Context, Call, Sending and the request's own Peer and WantedTag describe a message that failed.
	Context         *Context
	Call            string
	Sending         bool
	Peer, WantedTag int
}

func (e *Engine) newHandle() *Handle {
	if len(e.handles) == 0 {
		e.handles = make([]Handle, handleBatch)
	}
	h := &e.handles[0]
	e.handles = e.handles[1:]
	return h
}

// detach lets r go on without its caller, until its ctx ends.
func (e *Engine) detach(r *Request, call string, size int) *Handle {
	h := e.newHandle()
	h.request, r.handle, r.call, r.size = r, h, call, size
	if r.done {
		e.collect(r)
		return h
	}
	e.expect(r)
	if r.mode&sending != 0 && r.entry.item != nil {
		e.listen(r) // for the credit or the FIN that releases a held send
	}
	if r.ctx != nil {
		e.watchContext(r)
	}
	return h
}

// needsProgress reports whether a peer may come to wait for r while its owner computes. An eager
// message can lie in its link until then.
func (r *Request) needsProgress() bool {
	switch {
	case r.mode&work != 0:
		return false
	case r.rendezvous != nil && r.rendezvous.inline && r.frame == nil: // only the FIN is missing
		return false
	case r.mode&sending != 0 || r.rendezvous != nil:
		return true
	case r.peer != nil && r.buffer.Space == nil:
		return r.buffer.Len > r.peer.limits.Eager
	}
	return r.buffer.Len > contract.MinBody
}

// collect moves the status of a finished request to its handle, if it can.
func (e *Engine) collect(r *Request) {
	h, source, tag, count := r.handle, 0, 0, 0
	r.handle = nil
	if r.err != nil {
		return
	}
	if r.mode&(sending|work) == 0 {
		source, tag, count = r.context.group.Place(r.peer.rank), int(r.entry.key.tag), r.buffer.Len/r.size
	}
	if source>>sourceBits|tag>>tagBits|count>>countBits == 0 {
		vec.StoreRelease(&h.status, 1<<63|uint64(source)<<(tagBits+countBits)|uint64(tag)<<countBits|uint64(count))
		e.recycle(r)
	}
}

// Failed returns the handle of a request that could not begin.
func Failed(err error) *Handle { return &Handle{request: &Request{done: true, err: err}} }

var void = &Request{done: true}

// Void returns the handle of a message to or from nobody. The outcome of a receive says so.
func (c *Context) Void(receive bool) *Handle {
	c.e.mu.Lock()
	defer c.e.mu.Unlock()
	h := c.e.newHandle()
	if receive {
		h.request = void
	}
	return h
}

// engine returns the engine whose lock guards h's request, or nil if h is over and needs none. A
// wait for one that is over still counts as a call where those are recorded.
func (h *Handle) engine() *Engine {
	if h == nil || h.request == nil || h.status.Load() != 0 && h.request.e.Recorder == nil {
		return nil
	}
	return h.request.e
}

// held returns the request that h still has, or nil. Its engine's lock is held.
func (h *Handle) held() *Request {
	if h.status.Load() != 0 {
		return nil
	}
	return h.request
}

// pending reports whether h's request has yet to finish. Its engine's lock is held.
func (h *Handle) pending() bool {
	r := h.held()
	return r != nil && !r.done
}

// outcome returns that of a handle which has finished, and so no longer changes.
func (h *Handle) outcome() Outcome {
	r := h.held()
	if r == nil {
		return packedStatus(h.status.Load()).outcome()
	}
	o := Outcome{Err: r.err, Context: r.context, Void: r == void}
	if r.context != nil && r.mode&work == 0 {
		status := r.status()
		o.Source, o.Tag, o.Count = status.Source, status.Tag, status.Count(r.size, r.err)
		o.Call, o.Sending, o.Peer, o.WantedTag = r.call, r.mode&sending != 0, Any, int(r.entry.key.tag)
		if r.peer != nil {
			o.Peer = r.context.group.Place(r.peer.rank)
		}
	}
	return o
}

// Wait waits for h. If ctx ends first it reports false, and the outcome has only its Context.
func (h *Handle) Wait(ctx context.Context) (Outcome, bool) {
	if e := h.engine(); e != nil {
		e.mu.Lock()
		defer e.unlock()
		w := e.newWaiter()
		if h.pending() {
			w.add(h.request)
		}
		reached := e.waitRecorded(ctx, w, "Wait")
		e.dismiss(w)
		if !reached {
			return Outcome{Context: h.request.context}, false
		}
	}
	return h.outcome(), true
}

var closedChannel = func() chan struct{} {
	channel := make(chan struct{})
	close(channel)
	return channel
}()

// Done returns a channel that is closed when h has finished.
func (h *Handle) Done() <-chan struct{} {
	e := h.engine()
	if e == nil {
		return closedChannel
	}
	e.mu.Lock()
	defer e.unlock()
	if !h.pending() {
		return closedChannel
	}
	r := h.request
	x := r.extras()
	if x.channel == nil {
		x.channel = make(chan struct{})
		if r.waitsForPeers() {
			e.listen(r)
			r.ask()
		}
	}
	return x.channel
}

// Cancel withdraws h's request with err, unless it is matched. A send may need an answer from its
// peer first, so h may still be pending afterwards. A collective is given up only if
// collectivesToo.
func (h *Handle) Cancel(err error, collectivesToo bool) {
	e := h.engine()
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.unlock()
	if h.pending() && (collectivesToo || h.request.mode&Collective == 0) {
		e.withdraw(h.request, err)
	}
}

// WaitAll waits until the handles have all finished or one has failed, and returns that one. If
// ctx ends first, it returns the context of one that has not. Nil handles are skipped.
func WaitAll(ctx context.Context, handles []*Handle) (failed *Handle, waiting *Context) {
	for _, h := range handles {
		if h != nil && h.request != nil && h.request.e == nil && h.request.err != nil {
			return h, nil
		}
	}
	// There is more than one engine only where a program waits for several ranks at once.
	for len(handles) > 0 && failed == nil && waiting == nil {
		if e := handles[0].engine(); e != nil {
			failed, waiting, handles = e.waitAll(ctx, handles)
		} else {
			handles = handles[1:]
		}
	}
	return failed, waiting
}

// waitAll is WaitAll for those of the handles that are e's. It also returns the others.
func (e *Engine) waitAll(ctx context.Context, handles []*Handle) (failed *Handle, waiting *Context, others []*Handle) {
	e.mu.Lock()
	defer e.unlock()
	w := e.newWaiter()
	defer e.dismiss(w)
	for _, h := range handles {
		switch owner := h.engine(); {
		case owner == nil:
		case owner != e:
			others = append(others, h)
		case h.pending():
			w.add(h.request)
		case h.held() != nil && h.request.err != nil:
			return h, nil, nil
		}
	}
	if e.waitRecorded(ctx, w, "WaitAll") && w.failed == nil {
		return nil, nil, others
	}
	for _, h := range handles {
		if h.engine() != e || h.held() == nil {
			continue
		}
		if h.request == w.failed {
			return h, nil, nil
		}
		if waiting == nil && !h.request.done {
			waiting = h.request.context
		}
	}
	return nil, waiting, nil
}

// WaitAny returns the index of a handle that has finished, or -1 if all are nil. Otherwise it also
// returns a context for the error: the index is then -1 if ctx has ended, or else that of a handle
// which another rank has started.
func WaitAny(ctx context.Context, handles []*Handle) (index int, waiting *Context) {
	for i, h := range handles {
		if e := h.engine(); e != nil {
			return e.waitAny(ctx, handles, i)
		} else if h != nil {
			return i, nil
		}
	}
	return -1, nil
}

// waitAny goes on with that pass from the first handle, which is e's.
func (e *Engine) waitAny(ctx context.Context, handles []*Handle, first int) (index int, waiting *Context) {
	e.mu.Lock()
	defer e.unlock()
	w := e.newWaiter()
	defer e.dismiss(w)
	for i := first; i < len(handles); i++ {
		switch h, owner := handles[i], handles[i].engine(); {
		case h == nil:
		case owner != nil && owner != e:
			return i, w.requests[0].context
		case owner == nil || !h.pending():
			return i, nil
		default:
			w.add(h.request)
		}
	}
	w.anyOne, waiting = true, w.requests[0].context
	if !e.waitRecorded(ctx, w, "WaitAny") {
		return -1, waiting
	}
	index = first
	for handles[index] == nil || handles[index].pending() {
		index++
	}
	return index, nil
}

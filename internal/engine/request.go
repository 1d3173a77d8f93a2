package engine

import (
	"context"
	"slices"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
)

// Request is a send, a receive or other work in progress. The engine's lock guards all but e.
type Request struct {
	e       *Engine
	context *Context
	peer    *peer // nil for a receive from any source, until it has found a message
	mode    Mode
	done    bool

	entry  entry[Request]  // among the posted, the held or the tasks; its key ends as the message's
	buffer contract.Buffer // at the end, only the message's Len
	typ    elem.Type
	order  uint64 // a receive's place among all; a send's fanout
	ctx    context.Context
	err    error

	waiter     *waiter // the first; extra has any others
	frame      *frame
	rendezvous *rendezvous
	extra      *extra
	inContext  entry[Request]

	// Of a request that goes on without its caller:
	handle  *Handle
	size    int
	call    string
	watch   *watch
	inWatch entry[Request]
}

// extra is what few requests need.
type extra struct {
	options *ReceiveOptions
	gate    *gate
	block   contract.Block // the caller's may not outlive its call
	waiters []*waiter
	channel chan struct{}
	cancel  func(cause error) // of work
	taskState

	round *Round // of work that stands for its messages
}

func (e *Engine) newRequest() *Request {
	r := e.free.requests.get()
	if r.e == nil {
		r.e = e // never written again, since a Handle reads it without the lock
	}
	r.done = false
	return r
}

func (r *Request) extras() *extra {
	if r.extra == nil {
		r.extra = r.e.free.extras.get()
	}
	return r.extra
}

func (r *Request) options() *ReceiveOptions {
	if r.extra == nil {
		return nil
	}
	return r.extra.options
}

func (c *Context) peerOf(m *Message) *peer { return &c.e.peers[c.group.members[m.Peer]] }

// keyOf returns what a message is matched by. The ID of a context is even.
func (c *Context) keyOf(m *Message) key { return key{c.id | uint64(m.Mode&Collective), int32(m.Tag)} }

// open returns a pending request for m.
func (c *Context) open(ctx context.Context, m *Message) *Request {
	r := c.e.newRequest()
	r.context, r.peer, r.ctx, r.entry.key = c, nil, ctx, c.keyOf(m)
	r.typ, r.mode, r.order = m.Type, m.Mode, m.Fanout
	r.buffer.Set(&m.Buffer)
	if m.Peer != Any {
		r.peer = c.peerOf(m)
	}
	if m.Options != nil {
		r.extras().options = m.Options
	}
	if m.gate != nil {
		c.e.attach(r, m.gate)
	}
	if from := m.Buffer.Block; from != nil {
		block := &r.extras().block
		block.Base, block.Run, block.Axes = from.Base, from.Run, append(block.Axes[:0], from.Axes...)
		r.buffer.Block = block
	}
	c.pending.push(&r.inContext, r)
	return r
}

// status describes the message that a finished receive has found.
func (r *Request) status() Status {
	if r.mode&sending != 0 || r.typ == 0 {
		return Status{}
	}
	return Status{r.context.group.Place(r.peer.rank), int(r.entry.key.tag), r.buffer.Len, r.typ}
}

// fail finishes a request that has found no message.
func (e *Engine) fail(r *Request, err error) {
	r.typ = 0
	e.finish(r, err)
}

// finish ends r and tells whoever waits for it. If r has a Handle, the next call that takes the
// lock may use r again.
func (e *Engine) finish(r *Request, err error) {
	r.done, r.err, r.ctx = true, err, nil
	r.buffer.Forget()
	if err == nil {
		e.finished++
	}
	if r.mode&expectant != 0 {
		e.expectant--
	}
	if r.mode&listening != 0 {
		e.listeners--
	}
	if r.watch != nil {
		e.watches.remove(r)
	}
	if r.inContext.item != nil {
		r.context.forget(r)
	}
	if w := r.waiter; w != nil {
		r.waiter = nil
		w.notify(r)
	}
	if x := r.extra; x != nil {
		for _, w := range x.waiters {
			w.notify(r)
		}
		if x.channel != nil {
			close(x.channel)
		}
		if x.gate != nil {
			x.gate.end()
		}
		*x = extra{block: contract.Block{Axes: x.block.Axes}}
		r.extra = nil
		e.free.extras.put(x)
	}
	if r.handle != nil {
		e.collect(r)
	}
}

// recycle takes back a finished request.
func (e *Engine) recycle(r *Request) {
	r.context, r.err = nil, nil
	e.free.requests.put(r)
}

// expect has a long message wake this rank, if r needs that while its owner computes.
func (e *Engine) expect(r *Request) {
	if r.needsProgress() {
		r.mode |= expectant
		e.expectant++
	}
}

// listen has any frame wake this rank while r is pending.
func (e *Engine) listen(r *Request) {
	if r.mode&listening == 0 {
		r.mode |= listening
		e.listeners++
	}
}

// waitsForPeers is false for the work of a Start, whose goroutine does its own waiting.
func (r *Request) waitsForPeers() bool { return r.mode&(work|Collective) != work }

// isAwaitedBy reports whether r is pending and w waits for it.
func (r *Request) isAwaitedBy(w *waiter) bool {
	return r.waiter == w || r.extra != nil && slices.Contains(r.extra.waiters, w)
}

// Owns reports whether the buffer of an unfinished request is one that matches.
func (e *Engine) Owns(matches func(*contract.Buffer) bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.contexts {
		for at := c.pending.first; at != nil; at = at.next {
			if matches(&at.item.buffer) {
				return true
			}
		}
	}
	return false
}

package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun/gorun/internal/contract"
)

// withdraw fails r with err, unless it is matched. A send may need an answer from its peer first,
// so r may still be pending afterwards.
func (e *Engine) withdraw(r *Request, err error) {
	switch {
	case r.done || r.mode&task != 0:
	case r.mode&work != 0 && r.extra.round != nil:
		r.extra.round.withdraw(err)
	case r.mode&work != 0:
		if r.extra.cancel != nil {
			go r.extra.cancel(err)
		}
	case r.mode&sending != 0:
		e.withdrawSend(r, err)
	case r.entry.item != nil:
		r.queue().remove(&r.entry)
		e.fail(r, err)
	}
}

func (e *Engine) withdrawSend(r *Request, err error) {
	p, t, f := r.peer, r.rendezvous, r.frame
	switch {
	case r.entry.item != nil:
		p.held.remove(&r.entry)
		e.abortSend(r, err)
		e.releaseHeld(p)
	case f != nil && t == nil && (f.begun || r.isUnattended() && errors.Is(err, ErrClosed)):
		// The rest of a message must follow its first part, but the caller need not wait. Nor does closing
		// drop an Isend that would have left at once if its link had had room.
		r.disown()
		e.finish(r, nil)
	case f != nil && !f.begun:
		var v envelope
		v.decode(&f.header, f.body.Len)
		p.credit += v.cost()
		f.dropped, f.request, f.body, r.frame = true, nil, contract.Body{}, nil
		e.abortSend(r, err)
	case t != nil && t.offered && t.withdrawal == nil:
		t.withdrawal = err
		e.post(p, span{from: t.id}.encode(kindCancel, contract.Urgent), nil)
	}
}

// abortSend fails a send that no receive will take.
func (e *Engine) abortSend(r *Request, err error) {
	t := r.rendezvous
	if t == nil {
		e.fail(r, err)
		return
	}
	e.endOffer(t)
	t.err, t.settled = err, t.size
	e.conclude(t)
}

// cancelRTS drops one of p's, if it is still unmatched.
func (e *Engine) cancelRTS(p *peer, id uint64) {
	if u := p.rts[id]; u != nil {
		e.consume(u)
		e.post(p, span{to: id}.encode(kindCancelled, contract.Transfer), nil)
	}
}

// A watch withdraws the detached requests that share a context.Context when that ends. Registering
// with one allocates, so it is done once for all of them.
type watch struct {
	done     <-chan struct{}
	stop     func() bool
	requests list[Request]
}

// watches finds them by the channel that is closed when they end.
type watches struct {
	all    map[<-chan struct{}]*watch
	latest *watch

	// A context that one batch of requests after another has is watched in between too. Any other
	// may be cancelled after each batch, which would start a goroutine for nothing.
	last    <-chan struct{}
	repeats int
}

// watchContext has r withdrawn when its ctx ends.
func (e *Engine) watchContext(r *Request) {
	done, ws := r.ctx.Done(), &e.watches
	if done == nil {
		return
	}
	if ws.latest == nil || ws.latest.done != done {
		ws.dropIdle()
		ws.latest = ws.all[done]
	}
	if ws.latest == nil {
		e.newWatch(r.ctx)
	}
	r.watch = ws.latest
	r.watch.requests.push(&r.inWatch, r)
}

func (e *Engine) newWatch(ctx context.Context) {
	ws, w := &e.watches, &watch{done: ctx.Done()}
	w.stop = context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.unlock()
		ws.drop(w) // a call that began just before the end needs a watch that is still to run
		e.drain()  // what arrived in time is received
		for _, r := range w.requests.items() {
			e.withdraw(r, ctx.Err())
		}
	})
	if ws.all == nil {
		ws.all = map[<-chan struct{}]*watch{}
	}
	if ws.last != w.done {
		ws.last, ws.repeats = w.done, 0
	}
	ws.all[w.done], ws.latest = w, w
	ws.repeats++
}

func (ws *watches) remove(r *Request) {
	w := r.watch
	w.requests.remove(&r.inWatch)
	r.watch = nil
	if w.requests.first == nil && (w != ws.latest || w.done != ws.last || ws.repeats < lastingContext) {
		ws.drop(w)
	}
}

func (ws *watches) dropIdle() {
	if w := ws.latest; w != nil && w.requests.first == nil {
		ws.drop(w)
	}
}

func (ws *watches) drop(w *watch) {
	w.stop()
	if ws.all[w.done] == w {
		delete(ws.all, w.done)
	}
	if ws.latest == w {
		ws.latest = nil
	}
}

// isUnattended reports whether r is an Isend that nothing waits for.
func (r *Request) isUnattended() bool {
	return r.mode&(sending|Collective) == sending && r.handle != nil && r.waiter == nil
}

// unattendedSends returns the handles of those, unless the program has given them up. The watch of a
// context that has just ended may have yet to run.
func (e *Engine) unattendedSends() (handles []*Handle) {
	for _, c := range e.contexts {
		for _, r := range c.pending.items() {
			if r.isUnattended() && r.ctx.Err() == nil {
				handles = append(handles, r.handle)
			}
		}
	}
	return handles
}

func (e *Engine) noteDropped(sends []*Handle) {
	var first Outcome
	count := 0
	for _, h := range sends {
		if o := h.outcome(); o.Err != nil {
			if count == 0 {
				first = o
			}
			count++
		}
	}
	if count == 0 {
		return
	}
	e.dropped = fmt.Errorf("%s to rank %d with tag %d on %s was dropped, since no receive had matched it",
		first.Call, first.Peer, first.WantedTag, first.Context.Name)
	if count > 1 {
		e.dropped = fmt.Errorf("%w, and so were %d more sends", e.dropped, count-1)
	}
}

// Dropped describes the sends that Close has failed while nothing waited for them, or returns nil.
func (e *Engine) Dropped() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.dropped
}

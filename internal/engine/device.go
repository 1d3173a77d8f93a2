package engine

import (
	"context"

	"github.com/gorun/gorun/internal/contract"
)

// A message in device memory takes its place in the order at once, but no data moves until the
// work that was queued before it has finished. From then on it uses the library's own queues, so it
// never waits for the user's later work, nor that for it.

// gate holds a request back until that earlier work has finished.
type gate struct {
	space contract.Space
	event contract.Event // nil once it is open
	err   error          // of the work
	then  func()         // what its opening resumes

	// release gives back the memory that a send's data was copied to. It is called once the gate
	// is open and the request has finished.
	release  func()
	finished bool
}

// prepareReceive puts a receive after the earlier work on its memory. If the caller is going to
// wait anyway, it does so here, which is cheaper than an event.
func prepareReceive(ctx context.Context, m *Message, waits bool) error {
	if err := ctx.Err(); err != nil || m.Buffer.Space == nil {
		return err
	}
	return m.prepare(&gate{space: m.Buffer.Space}, waits)
}

// prepareSend does the same for a send. A small one is first copied to the host, so that it can
// finish before it is matched, and memory that the peer cannot map is copied to some that it can.
func (c *Context) prepareSend(ctx context.Context, m *Message, waits bool) error {
	if err := ctx.Err(); err != nil || m.Buffer.Space == nil {
		return err
	}
	return c.prepareDeviceSend(m, waits)
}

func (c *Context) prepareDeviceSend(m *Message, waits bool) error {
	original, space := m.Buffer, m.Buffer.Space
	g := &gate{space: space}
	if original.Len <= contract.MinBody {
		pinned, err := space.Stage(original.Len)
		if err != nil {
			return err
		}
		c.e.paths.count(true)
		m.Buffer, g.release = contract.Host(pinned), func() { space.Unstage(pinned) }
	} else if mapper, ok := c.peerOf(m).Device.(contract.DeviceMapper); ok {
		if scratch, ok := mapper.Substitute(original); ok {
			// To give it back may free it, which tells the peers through this engine.
			m.Buffer, g.release = scratch, func() { go space.Unscratch(scratch) }
		}
	}
	if g.release == nil {
		return m.prepare(g, waits)
	}
	err := space.Copy(m.Buffer, original)
	if err == nil {
		err = m.prepare(g, waits)
	}
	if err != nil {
		g.release()
	}
	return err
}

// prepare gives m its gate, and moves its buffer to a queue of the library's.
func (m *Message) prepare(g *gate, waits bool) (err error) {
	if m.Buffer.Space != nil {
		if m.Buffer.Space, err = g.space.Aside(contract.OnDevice); err != nil {
			return err
		}
	}
	switch {
	case !waits:
		g.event, err = g.space.Mark()
	case !g.space.Quiet():
		err = g.space.Wait()
	}
	if err == nil && (g.event != nil || g.release != nil) {
		m.gate = g
	}
	return err
}

// attach makes g the gate of a new request.
func (e *Engine) attach(r *Request, g *gate) {
	r.extras().gate = g
	e.after(g.space, g.event, func(err error) {
		g.event, g.err = nil, err
		switch {
		case g.finished:
			g.end()
		case g.then != nil:
			g.then()
		}
	})
}

// end notes that the gate's request has finished.
func (g *gate) end() {
	g.finished = true
	if g.event == nil && g.release != nil {
		g.release()
	}
}

// closedGate returns the gate that holds r back, or nil.
func (r *Request) closedGate() *gate {
	if r.extra == nil || r.extra.gate == nil || r.extra.gate.event == nil {
		return nil
	}
	return r.extra.gate
}

// holdSend keeps a send among the held until its gate opens, and with it those that follow.
func (e *Engine) holdSend(r *Request, g *gate) {
	p := r.peer
	p.held.push(&r.entry, r)
	g.then = func() {
		if g.err != nil {
			e.withdrawSend(r, g.err)
		}
		e.releaseHeld(p)
	}
}

// startOnDevice calls start for a receive that has been matched, once its gate is open.
func (e *Engine) startOnDevice(t *rendezvous, start func(error)) {
	g := t.request.closedGate()
	if g == nil {
		start(nil)
		return
	}
	t.busy++
	t.planning = true // so it takes no data yet
	g.then = func() {
		t.busy--
		t.planning = false
		if !t.peer.gone {
			start(g.err)
		}
		e.conclude(t)
	}
}

// acceptOnDevice takes a whole message for device memory.
func (e *Engine) acceptOnDevice(r *Request, body []byte) {
	t := e.newRendezvous(r)
	t.staged, t.remoteKey = true, append(t.remoteKey[:0], body...)
	e.startOnDevice(t, func(err error) {
		if err != nil {
			t.settled, t.err = t.size, err
			return
		}
		e.queueCopy(t, nil, t.remoteKey, 0, t.size)
	})
}

// acceptRTSOnDevice starts a receive for device memory, from a sender that has this key for rma.
func (e *Engine) acceptRTSOnDevice(t *rendezvous, rma contract.RMA, key []byte) {
	t.remoteKey = append(t.remoteKey[:0], key...)
	e.startOnDevice(t, func(err error) {
		switch {
		case err != nil:
			e.sendFIN(t, t.size, err)
		case rma != nil:
			e.queuePlan(t, rma, t.remoteKey, false)
		default:
			e.askForFragments(t, 0, t.size)
		}
	})
}

// copyOnDevice queues t's copy, and leaves its end to an event. So the copies of a halo are all
// queued before the first has run, and a GPU that several processes share runs them in one turn.
// It lets go of the lock meanwhile.
func (e *Engine) copyOnDevice(t *rendezvous, mapper contract.Mapper) {
	near, put := t.request.buffer.Slice(t.offset, t.offset+t.len), t.sends()
	e.mu.Unlock()
	var event contract.Event
	far, release, err := t.farSide(mapper, near)
	if err == nil {
		dst, src := near, far
		if put {
			dst, src = far, near
		}
		if err = near.Space.Copy(dst, src); err == nil {
			event, err = near.Space.Mark()
		}
	}
	e.mu.Lock()
	t.busy++
	e.after(near.Space, event, func(failure error) {
		release()
		if err == nil {
			err = failure
		}
		e.endCopy(t, err)
		t.busy--
		e.conclude(t)
	})
}

// farSide returns the other end of t's copy: a part of the peer's buffer, or without a mapper the
// whole message, in pinned memory.
func (t *rendezvous) farSide(mapper contract.Mapper, near contract.Buffer) (far contract.Buffer, release func(), err error) {
	if mapper == nil {
		pinned, err := near.Space.Stage(near.Len)
		copy(pinned, t.remoteKey)
		return contract.Host(pinned), func() { near.Space.Unstage(pinned) }, err
	}
	far, mapping, err := mapper.Map(t.peer.rank, t.remoteKey, t.offset+t.len, near)
	if err != nil {
		return far, func() {}, err
	}
	return far.Slice(t.offset, far.Len), mapping.Unmap, nil
}

package engine

import (
	"errors"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
)

// rendezvous is one side of a message that waits at its sender until it is matched.
//
// The sender sends an RTS. The receiver decides how each byte travels: it gets it, or sends a CTS
// for the sender to put it or to stream it as fragments. Whoever has copied without the other says
// so in a FIN. Each side counts the bytes that are settled one way or another, and is done when all
// are and it has no copy of its own in hand.
type rendezvous struct {
	request    *Request
	peer       *peer
	id, remote uint64
	size       int
	settled    int
	busy       int   // copies, streams and staging goroutines that use the buffer
	offered    bool  // a send whose RTS is unmatched
	inline     bool  // and carries the message
	withdrawal error // why the sender has asked for that back
	err        error

	registrar contract.RMA
	key       []byte // ours, from registrar

	directCopy
	staging
}

// rendezvousTable finds them by ID: a slot, and above it a count that tells the slot's users apart.
type rendezvousTable struct {
	slots  []*rendezvous
	vacant []uint32
	count  uint64
}

func (e *Engine) newRendezvous(r *Request) *rendezvous {
	table, t := &e.rendezvous, e.free.rendezvous.get()
	slot := uint32(len(table.slots))
	if n := len(table.vacant); n > 0 {
		slot, table.vacant = table.vacant[n-1], table.vacant[:n-1]
	} else {
		table.slots = append(table.slots, nil)
	}
	table.count++
	t.request, t.peer, t.size, t.id = r, r.peer, r.buffer.Len, table.count<<32|uint64(slot)
	table.slots[slot], r.rendezvous = t, t
	return t
}

// find returns the rendezvous with p that has this ID, or nil.
func (table *rendezvousTable) find(p *peer, id uint64) *rendezvous {
	if slot := int(uint32(id)); slot < len(table.slots) {
		if t := table.slots[slot]; t != nil && t.id == id && t.peer == p {
			return t
		}
	}
	return nil
}

func (table *rendezvousTable) remove(t *rendezvous) {
	table.slots[uint32(t.id)] = nil
	table.vacant = append(table.vacant, uint32(t.id))
	if len(table.vacant) == len(table.slots) && len(table.slots) > poolSize {
		table.slots, table.vacant = nil, nil
	}
}

func (t *rendezvous) sends() bool { return t.request.mode&sending != 0 }

// tell sends the other side a frame about n bytes at offset.
func (e *Engine) tell(t *rendezvous, kind uint8, offset, n int, flags uint8, body []byte) {
	urgency := contract.Transfer
	if kind == kindFIN {
		urgency = contract.Quiet
	}
	e.post(t.peer, span{t.remote, t.id, offset, n, flags}.encode(kind, urgency), body)
}

// offer makes v the RTS of a send, which carries the message if inline.
func (e *Engine) offer(r *Request, v *envelope, inline bool) {
	t := r.rendezvous
	if t == nil {
		t = e.newRendezvous(r)
	}
	_, v.flags = t.rma()
	t.offered, t.inline, v.rts, v.id = true, inline, true, t.id
	if inline {
		v.flags |= flagInline
	}
	if r.mode&idle != 0 {
		v.flags |= flagIdle
	}
	if t.size <= r.peer.limits.Eager {
		v.flags |= flagShort
	}
	if r.mode&Collective == 0 {
		r.peer.sentRTS++
	}
}

// endOffer notes that t's RTS, if it had one, is no longer unmatched.
func (e *Engine) endOffer(t *rendezvous) {
	if !t.offered {
		return
	}
	t.offered = false
	if p := t.peer; t.request.mode&Collective == 0 {
		p.sentRTS--
		if p.held.first != nil && !p.gone {
			e.releaseHeld(p)
		}
	}
}

// acknowledge tells p that an RTS which needs nothing more has been matched.
func (e *Engine) acknowledge(p *peer, v *envelope) {
	e.post(p, span{to: v.id, len: v.len}.encode(kindFIN, contract.Quiet), nil)
}

// acceptRTS starts the receiver's side.
func (e *Engine) acceptRTS(r *Request, v *envelope, body []byte) {
	if v.carriesData() || v.len == 0 {
		e.acknowledge(r.peer, v)
		e.acceptWhole(r, body[:v.len])
		return
	}
	t := e.newRendezvous(r)
	t.remote = v.id
	rma, flag := t.rma()
	if len(body) == 0 || v.flags&flagDevice != flag {
		rma = nil
	}
	switch {
	case r.buffer.Space != nil:
		e.acceptRTSOnDevice(t, rma, body)
	case rma != nil || r.options().makes():
		e.queuePlan(t, rma, body, v.flags&flagIdle != 0)
	default:
		e.askForFragments(t, 0, t.size)
	}
	e.conclude(t)
}

// askForFragments has a part of the message streamed.
func (e *Engine) askForFragments(t *rendezvous, offset, n int) {
	switch r := t.request; {
	case r.buffer.Space != nil:
		t.busy++
		go e.stageIn(t, offset, n)
	case r.options().reduces():
		e.tell(t, kindCTS, offset, n, contract.Reducing, nil)
	default:
		e.tell(t, kindCTS, offset, n, 0, nil)
	}
}

// continueRendezvous handles every frame after the RTS.
func (e *Engine) continueRendezvous(t *rendezvous, kind uint8, part span, body []byte) {
	switch {
	case t.deregistering || t.sends() && !t.offered && t.remote == 0: // it is over, or its RTS has yet to leave
	case kind == kindCTS && t.sends() && t.contains(part):
		e.takeCTS(t, part, body)
	case kind == kindNACK && t.expects(part):
		e.askForFragments(t, part.offset, part.len)
	case kind == kindFragment && t.expects(part) && part.len == len(body):
		e.takeFragment(t, part.offset, body)
	case kind == kindFIN:
		e.takeFIN(t, part, body)
	case kind == kindCancelled && t.offered && t.withdrawal != nil:
		e.abortSend(t.request, t.withdrawal)
	}
}

func (t *rendezvous) contains(part span) bool {
	return part.offset >= 0 && part.len > 0 && part.offset <= t.size-part.len
}

// expects reports whether t is a receive that is ready for this part.
func (t *rendezvous) expects(part span) bool {
	return t != nil && !t.sends() && !t.planning && t.contains(part) && t.request.takesElements(part.offset, part.len)
}

func (e *Engine) takeCTS(t *rendezvous, part span, key []byte) {
	t.remote = part.from
	e.endOffer(t)
	rma, flag := t.rma()
	switch {
	case len(key) == 0:
		e.stream(t, part)
	case rma != nil && flag == part.flags&flagDevice && t.via == nil:
		e.queueCopy(t, rma, key, part.offset, part.len)
	default:
		e.tell(t, kindNACK, part.offset, part.len, 0, nil)
	}
}

// stream sends a part of the message as fragments.
func (e *Engine) stream(t *rendezvous, part span) {
	switch buffer := &t.request.buffer; {
	case buffer.Space != nil:
		t.busy++
		go e.stageOut(t, part.offset, part.len, part.flags)
	case buffer.Block != nil:
		e.streamBody(t, part.offset, part.flags, contract.Body{Block: buffer.Block, Offset: part.offset, Len: part.len})
	default:
		e.streamBody(t, part.offset, part.flags, contract.Body{Bytes: buffer.Bytes()[part.offset:][:part.len], Len: part.len})
	}
}

func (e *Engine) streamBody(t *rendezvous, offset int, flags uint8, body contract.Body) *frame {
	f := e.free.frames.get()
	f.stream, f.rest, f.body = t, span{t.remote, t.id, offset, body.Len, flags & contract.Reducing}, body
	t.busy++
	e.enqueue(t.peer, f)
	return f
}

// cutFragment makes f's header and a copy of its body those of the stream's next fragment.
func (f *frame) cutFragment(body *contract.Body, limit int) {
	part := f.rest
	if part.flags&contract.Reducing != 0 {
		limit = min(limit, reducingFragment)
	}
	part.len = min(part.len, limit)
	f.header, body.Len = part.encode(kindFragment, contract.Transfer), part.len
	if body.Block == nil {
		body.Bytes = body.Bytes[:part.len]
	}
}

// passFragment moves a stream past n bytes, and reports whether there are more.
func (e *Engine) passFragment(f *frame, n int) bool {
	e.fragments++
	f.begun = false
	f.stream.settled += n
	f.rest.offset, f.rest.len = f.rest.offset+n, f.rest.len-n
	if f.body.Block != nil {
		f.body.Offset += n
	} else {
		f.body.Bytes = f.body.Bytes[n:]
	}
	return f.rest.len > 0
}

// place returns the memory where a fragment belongs, or nil.
func (t *rendezvous) place(part span) []byte {
	switch {
	case !t.expects(part) || t.request.buffer.Block != nil:
		return nil
	case t.request.buffer.Space != nil:
		_, place := t.stageFor(part.offset, part.len)
		return place
	}
	return t.request.buffer.Bytes()[part.offset:][:part.len]
}

func (e *Engine) takeFragment(t *rendezvous, offset int, data []byte) {
	e.fragments++
	t.settled += len(data)
	if t.request.buffer.Space != nil {
		e.storeStaged(t, offset, data)
	} else {
		e.store(t.request, offset, data)
	}
	e.conclude(t)
}

// sendFIN settles n bytes that this side has copied, or failed to, on both sides.
func (e *Engine) sendFIN(t *rendezvous, n int, err error) {
	var text []byte
	if err != nil {
		t.err, text = err, []byte(fault.Abridge(err.Error(), contract.MinBody))
	}
	t.settled += n
	e.tell(t, kindFIN, 0, n, 0, text)
}

var errCopy = errors.New("a copy failed")

func (e *Engine) takeFIN(t *rendezvous, part span, text []byte) {
	if len(text) > 0 && t.err == nil {
		rank := t.request.context.group.Place(t.peer.rank)
		t.err = fault.Blame(rank, errCopy, "rank %d could not copy the message: %s", rank, text)
	}
	if t.offered {
		t.remote = part.from
	}
	e.endOffer(t)
	t.settled += part.len
	e.interruptStaging(t)
	e.conclude(t)
}

// conclude finishes t's request if nothing is left to do.
func (e *Engine) conclude(t *rendezvous) {
	whole := !t.offered && t.settled >= t.size
	if t.busy > 0 || !whole && !t.peer.gone || !e.deregister(t) {
		return
	}
	r, err := t.request, t.err
	if !whole || err != nil && errors.Is(err, fault.ErrRankGone) && !isBlame(err) {
		err = r.context.goneError(t.peer)
	}
	if err == nil && r.buffer.Space != nil {
		e.paths.count(t.staged)
	}
	if r.frame != nil {
		r.disown()
	}
	e.rendezvous.remove(t)
	*t = rendezvous{key: t.key[:0], directCopy: directCopy{remoteKey: t.remoteKey[:0]}}
	e.free.rendezvous.put(t)
	r.rendezvous = nil
	e.finish(r, err)
}

func isBlame(err error) bool {
	var blame *fault.RankError
	return errors.As(err, &blame)
}

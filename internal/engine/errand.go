package engine

import (
	"context"
	"time"

	"github.com/gorun/gorun/internal/contest"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/vec"
)

// A Send or Recv of a longer message on a quiet rank is run as an errand: it sends the same
// frames as a transfer, and takes the answers straight from the link. Like a deferred receive
// it is only noted. If anything else happens, or an answer is late, lock turns it into a Request
// and a transfer in the same state, and its caller waits for those.

// errand is the one that a rank may have.
type errand struct {
	taken bool // by a goroutine
	noted bool // and it has no Request

	context    *Context
	peer       *peer
	buf        []byte // as long as the message
	typ        elem.Type
	tag        int
	mode       Mode
	id, remote uint64
	key        []byte // ours, if exposed

	matched, copying bool
	settled, led     int
	move             move // mover is set once it has begun
	contest          *contest.Contest
	began            time.Duration

	request *Request
}

// mayRun reports whether an errand with p may start. Frames for it would wake any goroutine
// that had asked for more than urgent ones.
func (e *Engine) mayRun(p *peer) bool {
	return !e.errand.taken && e.armed == contract.Urgent && e.spinners == 0 && len(e.deferred) == 0 &&
		p.Host != nil && p.first == nil && !e.stopped
}

func (p *peer) suitsErrand(n int) bool {
	return n > p.limits.Eager && n <= longestErrand && p.lane != nil
}

func (x *errand) begin(c *Context, p *peer, buf []byte, typ elem.Type, tag int, mode Mode) {
	x.taken, x.noted, x.matched, x.settled, x.led = true, true, mode&sending == 0, 0, 0
	x.context, x.peer, x.buf, x.typ, x.tag, x.mode = c, p, buf, typ, tag, mode
	p.talked = true
}

// SendLong is Send to a member, as an errand. If it reports false it has done nothing.
func (c *Context) SendLong(ctx context.Context, data []byte, typ elem.Type, rank, tag int) (bool, error) {
	e := c.e
	p, x := &e.peers[c.group.members[rank]], &e.errand
	if !p.suitsErrand(len(data)) {
		return false, nil
	}
	p.lane.Prepare()
	if e.mu.Lock(); !e.mayRun(p) || !c.reaches(p) || p.offered >= e.config.OfferCap ||
		!e.showKey(p, data, contract.NewLabel(kindOffer, flagIdle, contract.Transfer, int32(tag), c.id, uint64(typ)), e.transfers.nextID(), len(data)) {
		e.mu.Unlock()
		return false, nil
	}
	x.id = e.transfers.nextID()
	x.begin(c, p, data, typ, tag, sending|idle)
	x.led = p.sendLead(x.id, data)
	return true, e.runErrand(ctx)
}

// showKey exposes buf as the errand's, and sends its key in a frame. It does both or neither.
func (e *Engine) showKey(p *peer, buf []byte, label contract.Label, id uint64, n int) bool {
	key, ok := p.Host.Expose(e.errand.key[:0], contract.Host(buf))
	if !ok {
		return false
	}
	if !p.lane.Post(label, id, uint64(n), key) {
		p.Host.Conceal(key)
		return false
	}
	e.errand.key = key
	return true
}

// RecvLong is Recv from a member, as an errand, if the next frame offers its message. It returns
// the length. If that is 0 it has done nothing.
func (c *Context) RecvLong(ctx context.Context, buf []byte, typ elem.Type, rank, tag int) (int, error) {
	e := c.e
	p := &e.peers[c.group.members[rank]]
	if len(buf) <= p.limits.Eager || p.lane == nil {
		return 0, nil
	}
	if e.mu.Lock(); e.mayRun(p) && c.takesNext(p) {
		if h, key := p.lane.Peek(0); h != nil && h.Kind == kindOffer && h.Flags&^flagIdle == 0 && h.Context == c.id && int(h.Tag) == tag &&
			h.Type == uint64(typ) && h.Len <= uint64(len(buf)) && p.suitsErrand(int(h.Len)) && len(key) > 0 {
			if n := int(h.Len); c.acceptErrand(p, h, key, buf[:n]) {
				return n, e.runErrand(ctx)
			}
		}
	}
	e.mu.Unlock()
	return 0, nil
}

// acceptErrand is acceptOffer for an errand.
func (c *Context) acceptErrand(p *peer, h *contract.Header, key, buf []byte) bool {
	e, x, dst := c.e, &c.e.errand, contract.Host(buf)
	mine, rival := e.divide(p, p.Host, key, &dst, h.Flags&flagIdle != 0 && e.transfers.size() == 0, h.Flags&flagIdle != 0)
	id := e.transfers.nextID()
	if mine == contract.Streamed {
		if !p.lane.Post(contract.NewLabel(kindWant, flagLead, contract.Transfer, 0, id, 0), h.ID, uint64(len(buf)), nil) {
			return false
		}
		p.awaitsLead = id
	} else if mine < len(buf) && !e.showKey(p, buf, contract.NewLabel(kindWant, 0, contract.Transfer, 0, id, uint64(mine)), h.ID, len(buf)-mine) {
		return false
	}
	x.id, x.remote = id, h.ID
	x.contest, x.began = timing(rival)
	x.begin(c, p, buf, elem.Type(h.Type), int(h.Tag), 0)
	if mine <= 0 {
		p.lane.Skip()
	} else {
		e.moveErrand(key, 0, mine)
	}
	return true
}

// moveErrand consumes the frame that has brought a key, and copies n bytes at an offset. It lets
// go of the lock meanwhile.
func (e *Engine) moveErrand(key []byte, offset, n int) {
	x := &e.errand
	p, m, part := x.peer, &x.move, contract.Host(x.buf[offset:offset+n])
	m.mover, m.key, m.offset, m.len, x.copying = p.Host, append(m.key[:0], key...), offset, n, true
	p.lane.Skip()
	e.mu.Unlock()

	var err error
	if x.mode&sending != 0 {
		err = p.Host.Push(p.rank, m.key, offset, part)
	} else {
		err = p.Host.Pull(p.rank, m.key, offset, part)
	}

	p.lane.Prepare()
	e.mu.Lock()
	if err == nil && x.noted {
		x.copying, x.settled = false, x.settled+n
		e.tellMoved(p, x.remote, n, nil)
		return
	}
	e.postNoted()
	e.endMove(x.request.transfer, err)
}

// streamErrand sends the bytes from offset to end as frames. What the link refuses is left to a transfer.
func (e *Engine) streamErrand(offset, end int) {
	x := &e.errand
	p, label := x.peer, contract.NewLabel(kindData, 0, contract.Transfer, 0, x.id, 0)
	for offset < end {
		piece := x.buf[offset:min(offset+p.limits.Body, end)]
		if !p.lane.Post(label, x.remote, uint64(offset), piece) {
			e.postNoted()
			e.stream(x.request.transfer, offset, end-offset, 0)
			return
		}
		offset, x.settled = offset+len(piece), x.settled+len(piece)
	}
}

// runErrand finishes the errand, and lets go of the lock.
func (e *Engine) runErrand(ctx context.Context) error {
	x := &e.errand
	for x.noted && x.settled < len(x.buf) && e.stepErrand() {
	}
	if !x.noted || x.settled < len(x.buf) {
		e.postNoted()
		r := x.request
		x.end()
		e.complete(ctx, r)
		err := r.err
		e.recycle(r)
		e.unlock()
		return err
	}
	if x.contest != nil {
		x.contest.Note(time.Since(epoch)-x.began, len(x.buf))
	}
	if len(x.key) > 0 {
		x.peer.Host.Conceal(x.key)
	}
	x.end()
	e.transfers.count++ // its ID is spent
	e.progress++
	e.settleCredit()
	e.mu.Unlock()
	return nil
}

func (x *errand) end() {
	x.taken, x.noted, x.copying, x.key = false, false, false, x.key[:0]
	x.context, x.buf, x.move.mover, x.contest, x.request = nil, nil, nil, nil, nil
}

// stepErrand handles the next frame, if it comes soon and is one that an errand expects.
func (e *Engine) stepErrand() bool {
	x := &e.errand
	lane := x.peer.lane
	h, body := lane.Peek(min(e.quickSpins, lockedSpins))
	if h == nil {
		e.mu.Unlock()
		lane.Await(e.quickSpins)
		if e.mu.Lock(); !x.noted {
			return false
		}
		if h, body = lane.Peek(0); h == nil {
			return false
		}
	}
	offset, n := int(h.Type), int(h.Len)
	switch {
	case h.Kind == kindLead && x.mode&sending == 0 && h.ID == x.remote && len(body) <= len(x.buf):
		if x.peer.awaitsLead == x.id {
			vec.Copy(x.buf, body)
			x.settled += len(body)
		}
		lane.Skip()
		return true
	case h.ID != x.id:
		return false
	case h.Kind == kindData && h.Flags == 0 && x.mode&sending == 0 && n >= 0 && n <= len(x.buf)-len(body):
		vec.Copy(x.buf[n:], body)
		x.settled += len(body)
		lane.Skip()
		return true
	case n <= 0 || n > len(x.buf):
		return false
	case h.Kind == kindWant && h.Flags&^flagLead == 0 && len(body) == 0 && x.mode&sending != 0 && offset >= 0 && offset <= len(x.buf)-n:
		led := x.peer.creditLead(h, x.led)
		x.matched, x.remote, x.settled = true, h.Context, x.settled+led
		lane.Skip()
		e.streamErrand(offset+led, offset+n)
		return true
	case h.Kind == kindMoved && len(body) == 0:
		x.matched, x.settled = true, x.settled+n
		lane.Skip()
		return true
	case h.Kind == kindWant && h.Flags == 0 && len(body) > 0 && x.mode&sending != 0 && x.move.mover == nil && offset >= 0 && offset <= len(x.buf)-n:
		x.matched, x.remote = true, h.Context
		e.moveErrand(body, offset, n)
		return true
	}
	return false
}

// postErrand gives the noted errand a Request and a transfer.
func (e *Engine) postErrand() {
	x, r := &e.errand, e.free.requests.get()
	r.entry.pattern = pattern{int32(x.peer.rank), int32(x.tag)}
	r.buffer.SetHost(x.buf)
	r.context, r.typ, r.mode, r.order, r.size, r.call = x.context, x.typ, x.mode, 0, 0, ""
	x.context.pending++
	x.noted, x.request = false, r

	t := e.newTransfer(r, x.peer, len(x.buf)) // with x.id, since no other has been made
	t.remote, t.matched, t.settled, t.led, t.contest, t.began = x.remote, x.matched, x.settled, x.led, x.contest, x.began
	if !t.matched {
		x.peer.offered++
	}
	if len(x.key) > 0 {
		t.key, t.exposer = append(t.key[:0], x.key...), x.peer.Host
	}
	if t.move.mover, t.move.offset, t.move.len = x.move.mover, x.move.offset, x.move.len; x.copying {
		t.busy++
	}
}

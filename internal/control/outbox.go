package control

import (
	"io"
	"sync"
)

// Outbox writes frames in order without making their sender wait, so a peer
// that is stopped or slow holds up nobody else. After a failed write it drops
// everything: the reader of the same connection reports the loss.
type Outbox struct {
	out io.Writer

	mu     sync.Mutex
	idle   sync.Cond
	frames [][]byte
	busy   bool
	broken bool
}

// NewOutbox returns an Outbox that writes to out.
func NewOutbox(out io.Writer) *Outbox {
	o := &Outbox{out: out}
	o.idle.L = &o.mu
	return o
}

// Send queues m, and keeps no reference to it.
func (o *Outbox) Send(m *Message) { o.Post(Encode(m)) }

// Post queues an encoded frame, which many outboxes may share.
func (o *Outbox) Post(frame []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.broken {
		return
	}
	o.frames = append(o.frames, frame)
	if !o.busy {
		o.busy = true
		go o.drain()
	}
}

// Flush waits until all that was queued is written or dropped.
func (o *Outbox) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.busy {
		o.idle.Wait()
	}
}

func (o *Outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.frames) > 0 && !o.broken {
		frame := o.frames[0]
		o.frames[0] = nil
		o.frames = o.frames[1:]
		o.mu.Unlock()
		_, err := o.out.Write(frame)
		o.mu.Lock()
		o.broken = err != nil
	}
	o.frames, o.busy = nil, false
	o.idle.Broadcast()
}

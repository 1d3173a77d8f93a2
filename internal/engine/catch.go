package engine

import "github.com/gorun/gorun/internal/contract"

// A network link has no lanes, so a short Recv polls it, and catches its message if that is the next
// frame. It then needs no Request. That counts after a system call, which leaves the core cold.

// catcher is the sink for such a poll. It passes on every other frame.
type catcher struct {
	*sink
	rank  int
	label contract.Label
	buf   []byte
	n     int // as from Lane.Take
}

func (k *catcher) Deliver(rank int, h *contract.Header, body []byte) {
	if k.n == contract.NoFrame {
		if rank == k.rank && *h.Label() == k.label && len(body) <= len(k.buf) {
			k.n = copy(k.buf, body)
			return
		}
		k.n = contract.OtherFrame
	}
	k.sink.Deliver(rank, h, body)
}

// catch is QuickRecv from a peer without a lane.
func (c *Context) catch(p *peer, buf []byte, label contract.Label) int {
	e, n := c.e, contract.NoFrame
	if e.quickSpins == 0 || len(buf) > contract.MinBody || p.rank == e.config.Rank {
		return contract.OtherFrame
	}
	for looks := catchLooks; n == contract.NoFrame && looks > 0; looks-- {
		if e.lock(); !c.awaitsNext(p) || !e.resting() {
			n = contract.OtherFrame
		} else if p.Link.Ready() {
			k := &e.catcher
			k.rank, k.label, k.buf, k.n, e.polling = p.rank, label, buf, n, true
			p.Link.Poll(k)
			if n, k.buf, e.polling = k.n, nil, false; n >= 0 {
				e.progress++
				e.repay(p, n)
			}
		}
		e.unlock()
	}
	return n
}

// resting reports whether nothing else waits for a poll, nor has the links armed for it.
func (e *Engine) resting() bool {
	return e.armed == contract.Urgent && e.spinners == 0 && len(e.backlogged) == 0 && !e.stopped
}

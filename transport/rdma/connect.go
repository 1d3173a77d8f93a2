package rdma

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/verbs"
)

// peer is what a link knows of one rank.
type peer struct {
	rank  int
	card  card
	lanes [classCount]lane

	psn      uint32
	dialed   bool // it has queue pairs here, and has been told of them
	accepted bool // those are connected
	up       bool // so are its own: this rank may send
	notes    []note

	cause    error // why it is lost, or nil
	reported bool  // the sink has been told

	control controlFlow
	waiting bool // is in Link.waiting

	sequence    uint32       // of the next frame to it
	backlog     fragmentList // frames that were Taken and are not posted
	unconfirmed int          // frames that were Taken and have not completed
	pieces      int          // zero-copy fragments that are posted

	expected    uint32    // the next frame from it
	early       *fragment // later ones, in order
	undelivered int       // its frames in Link.ready, or with the sink
	closing     bool      // it waits in Close for credit
}

// A note is a frame on the side link. To connect, each end says hello, and ready
// once it has heard the other's hello. Either may begin, or both at once.
type note struct {
	kind uint8
	body []byte
}

const (
	noteHello  = iota + 1
	noteReady  // its queue pairs can receive
	noteBroken // its connection has failed; the body says why
)

type hello struct {
	QP      [classCount]uint32
	Granted [classCount]uint32
	PSN     uint32
}

const psnLimit = 1 << 24

func decodeHello(b []byte) (h hello, err error) {
	if n, err := binary.Decode(b, binary.LittleEndian, &h); err != nil || n != len(b) || h.PSN >= psnLimit {
		return h, errors.New("its greeting is malformed")
	}
	return h, nil
}

// sendDepth is the room in a class's send queue for frames.
func (l *Link) sendDepth(class int) int {
	return max(1, min(classes[class].window, int(l.port.device.Attr.MaxQPWork)-max(controlWindow, pieceWindow)))
}

func (l *Link) newQP(class int) (*verbs.QP, error) {
	depth, inline := l.sendDepth(class), 0
	switch class {
	case small:
		depth, inline = depth+controlWindow, l.inline
	case large:
		depth += pieceWindow
	}
	return l.port.device.NewQP(l.port.number, l.cq, l.receives[class].queue, depth, inline)
}

// dial makes this end's queue pairs and tells the peer, once. Call flushNotes next.
func (l *Link) dial(p *peer) {
	if p.dialed || p.cause != nil {
		return
	}
	p.dialed, p.psn = true, rand.Uint32N(psnLimit)
	greeting := hello{PSN: p.psn}
	for c := range p.lanes {
		qp, err := l.newQP(c)
		if err != nil && l.cache.shed() { // queues and buffers draw on the same locked memory
			qp, err = l.newQP(c)
		}
		if err != nil {
			l.fail(p, fmt.Errorf("connection %d (see `ulimit -l`): %w", l.stats.Connections+1, err))
			return
		}
		p.lanes[c].qp, p.lanes[c].depth, l.byQP[qp.Number] = qp, l.sendDepth(c), p
		l.endow(p, c)
		greeting.QP[c], greeting.Granted[c] = qp.Number, p.lanes[c].told
	}
	l.tell(p, note{noteHello, pack(nil, greeting)})
}

// accept connects this end's queue pairs to those of a greeting.
func (l *Link) accept(p *peer, body []byte) error {
	greeting, err := decodeHello(body)
	if err != nil {
		return err
	}
	if l.dial(p); p.cause != nil {
		return nil
	}
	path := l.port.path(&p.card, l.job.Rank < p.rank)
	path.SendPSN, path.ReceivePSN = p.psn, greeting.PSN
	for c := range p.lanes {
		path.Remote, p.lanes[c].allowed = greeting.QP[c], greeting.Granted[c]
		if err := p.lanes[c].qp.Connect(&path); err != nil {
			return fmt.Errorf("connecting (see GORUN_VERBS_PORT and GORUN_VERBS_GID): %w", err)
		}
	}
	p.accepted = true
	l.stats.Connections++
	l.tell(p, note{kind: noteReady})
	return nil
}

func (l *Link) tell(p *peer, n note) {
	if len(p.notes) == 0 {
		l.noting = append(l.noting, p)
	}
	p.notes = append(p.notes, n)
}

// flushNotes offers the side link what it has not taken. It wakes when it may.
func (l *Link) flushNotes() {
	l.noting = slices.DeleteFunc(l.noting, func(p *peer) bool {
		for ; len(p.notes) > 0; p.notes = p.notes[1:] {
			n := p.notes[0]
			h := contract.Header{Kind: n.kind, Urgency: contract.Urgent}
			if l.side.Send(p.rank, &h, &contract.Body{Bytes: n.body, Len: len(n.body)}) != contract.Taken {
				return false
			}
		}
		return true
	})
}

// The side link is always armed for everything, so frames never pay for polling it.
func (l *Link) sideWoke() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.pollSide()
	}
}

func (l *Link) pollSide() {
	l.side.Arm(contract.Quiet)
	for l.side.Poll(sideSink{l}) {
	}
	l.flushNotes()
	l.settle()
}

// Exited implements contract.Link.
func (l *Link) Exited(rank int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.peers[rank] != nil && !l.closed {
		l.side.Exited(rank)
		l.pollSide()
	}
}

// sideSink takes what the side link delivers. The link's lock is held.
type sideSink struct{ l *Link }

func (sideSink) Place(int, *contract.Header, int) []byte { return nil }

func (s sideSink) Deliver(rank int, h *contract.Header, body []byte) {
	l, p := s.l, s.l.peers[rank]
	switch {
	case p == nil || p.cause != nil:
	case h.Kind == noteHello && !p.accepted:
		if err := l.accept(p, body); err != nil {
			l.fail(p, err)
		}
	case h.Kind == noteReady && p.accepted:
		p.up = true
		l.alarm.madeRoom()
	case h.Kind == noteBroken:
		l.lose(p, fmt.Errorf("rank %d reports: %s", rank, body))
	default:
		l.fail(p, fmt.Errorf("it sent note %d out of turn", h.Kind))
	}
}

// Lost relies on a rank closing its side link only when our card has all its frames.
func (s sideSink) Lost(rank int, cause error) {
	if p := s.l.peers[rank]; p != nil {
		s.l.lose(p, fault.New(fault.ErrRankGone, "%v", cause))
	}
}

// fail gives up a peer for a fault seen at this end, and tells it: an idle queue
// pair would never notice.
func (l *Link) fail(p *peer, cause error) {
	if p.cause != nil {
		return
	}
	l.lose(p, fmt.Errorf("verbs between rank %d on %s and rank %d: %w", l.job.Rank, l.port, p.rank, cause))
	text := p.cause.Error()
	l.tell(p, note{noteBroken, []byte(text[:min(len(text), contract.MinBody)])})
}

// lose stops all traffic with a peer, its access to our memory included. Poll
// reports it after the frames that have arrived.
func (l *Link) lose(p *peer, cause error) {
	if p.cause != nil {
		return
	}
	p.cause = cause
	l.losses = append(l.losses, p)
	for f := p.backlog.pop(); f != nil; f = p.backlog.pop() {
		l.retire(f)
	}
	for c := range p.lanes {
		if qp := p.lanes[c].qp; qp != nil {
			if err := qp.Break(); err != nil {
				l.collapse(err)
			}
		}
	}
	l.alarm.madeRoom()
}

// collapse gives up every peer, since the card or a shared queue has failed.
func (l *Link) collapse(cause error) {
	if l.failure != nil {
		return
	}
	l.failure = cause
	for _, p := range l.peers {
		if p != nil && p.dialed {
			l.fail(p, cause)
		} else if p != nil {
			l.lose(p, fmt.Errorf("verbs on %s: %w", l.port, cause))
		}
	}
}

func (p *peer) closeQPs() error {
	var errs []error
	for c := range p.lanes {
		if qp := p.lanes[c].qp; qp != nil {
			errs = append(errs, qp.Close())
		}
	}
	return errors.Join(errs...)
}

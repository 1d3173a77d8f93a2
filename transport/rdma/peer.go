package rdma

import (
	"errors"
	"fmt"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/verbs"
)

// peer is what a link knows of one rank.
type peer struct {
	rank     int
	endpoint endpoint
	lanes    [classCount]lane
	outbox   []sideFrame

	detour      error // why a lane runs over the side link, or nil
	unannounced bool  // that was found at this end, and the user has not been told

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

func (l *Link) between(p *peer, cause error) error {
	return fmt.Errorf("verbs between rank %d on %s and rank %d: %w", l.job.Rank, l.port, p.rank, cause)
}

// fail gives up a peer for a fault seen at this end, and tells it: an idle queue
// pair would never notice.
func (l *Link) fail(p *peer, cause error) {
	if p.cause != nil {
		return
	}
	l.lose(p, l.between(p, cause))
	l.tell(p, sideBroken, small, clip(p.cause))
}

// clip returns as much of an error's text as any link carries, with room to spare.
func clip(err error) []byte { return []byte(fault.Abridge(err.Error(), contract.MinBody/2)) }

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
		l.stop(&p.lanes[c])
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
		if p != nil && p.lanes[small].own != idle {
			l.fail(p, cause)
		} else if p != nil {
			l.lose(p, fmt.Errorf("verbs on %s: %w", l.port, cause))
		}
	}
}

// watchEvents turns the card's fatal events into errors, since no completion need follow
// them. A port that goes down is not fatal: it may be back before the retries run out.
func (l *Link) watchEvents() {
	for {
		event, err := l.port.device.NextEvent()
		l.mu.Lock()
		if !l.closed {
			l.handleEvent(event, err)
			l.settle()
		}
		l.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (l *Link) handleEvent(event verbs.Event, err error) {
	if err != nil {
		l.collapse(err)
		return
	}
	cause := errors.New("the card reports a fatal event: " + event.Text)
	switch event.Type {
	case verbs.EventDeviceFatal, verbs.EventCQError, verbs.EventSRQError:
		l.collapse(cause)
	case verbs.EventQPFatal:
		l.reapAll() // a failed completion says more
		if p := l.byQP[event.QP]; p != nil {
			l.fail(p, cause)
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

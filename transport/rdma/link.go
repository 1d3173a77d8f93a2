// Package rdma carries frames and buffers between hosts over InfiniBand or RoCE,
// on reliable connections. docs/verbs.md describes it for users.
//
// A frame is copied into a fragment of registered memory (fragment.go, send.go)
// and waits there for its receiver's credit (credit.go). It lands in a fragment of
// a shared receive queue, from which it is delivered in order (receive.go). Long
// messages move by RDMA read or write (mover.go) between registered buffers
// (cache.go). Connections are made on first use, over a second link (connect.go).
package rdma

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/verbs"
)

// Link is one rank's contract.Link over verbs.
type Link struct {
	job    contract.Job
	port   *port
	cache  *cache
	inline int // the inline size to ask of a queue pair

	side    contract.Link
	nudge   chan struct{} // has the watcher look again
	workers sync.WaitGroup

	mu sync.Mutex // guards everything below, the peers and the queues
	pools
	peers   []*peer // by rank; nil where this link does not serve
	served  int
	byQP    map[uint32]*peer
	waiting []*peer // have something to post
	noting  []*peer // have notes for the side link
	losses  []*peer // lost, and not yet reported
	ready   fragmentList
	early   int // fragments that overtook an earlier one
	shared  [sharedSlots]*fragment
	alarm   alarm
	stats   stats
	users   int   // calls that are using the queues without holding mu
	failure error // the card cannot go on
	closing bool
	closed  bool
}

var _ contract.Link = (*Link)(nil)

// stats counts what a link has done. A frame counts as exactly one of Empty, Copied,
// Packed and Shared, and may count as Inline or Reducing too.
type stats struct {
	Empty    uint64 // frames without a body
	Copied   uint64 // bodies copied into a fragment
	Packed   uint64 // strided bodies gathered into a fragment
	Shared   uint64 // bodies sent from a fragment that was filled for another peer
	Inline   uint64 // frames that went to the card inside their work request
	Reducing uint64 // frames delivered to be combined straight from their fragment
	Credits  uint64 // empty fragments that ask for or give credit
	Loans    uint64 // credits given on request
	Reads    uint64 // zero-copy fragments of Pull
	Writes   uint64 // zero-copy fragments of Push

	Connections uint64

	CacheHits      uint64
	CacheMisses    uint64 // buffers registered and remembered
	CacheEvictions uint64 // registrations dropped for room, or with their garbage
	Uncached       uint64 // buffers registered for one use: mapped and device memory
	Refusals       uint64 // buffers that could not be registered
	Pinned         int    // bytes of the user's memory that are registered now
}

// Open prepares the best port of this machine, or says why there is none. A bad
// GORUN_VERBS_… variable gives a fault.ErrInvalid.
func Open(job contract.Job) (*Link, error) {
	s, err := readSettings()
	if err != nil {
		return nil, err
	}
	port, err := openPort(s)
	if err != nil {
		return nil, fmt.Errorf("no usable verbs card: %w", err)
	}
	l := &Link{job: job, port: port, nudge: make(chan struct{}, 1), byQP: map[uint32]*peer{}}
	limit := port.lockedLimit()
	if err = l.openPools(limit); err == nil {
		err = l.probe()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("no usable verbs card: %s: %w", port, err), l.closePools(), port.device.Close())
	}
	rest := limit - len(l.memory) - sharedQueueBytes
	l.cache = newCache(port.device, rest-min(job.Size*peerQueueBytes, rest/2))
	return l, nil
}

// probe makes sure that the card has reliable connections, and finds how much it
// sends inline, which no query tells.
func (l *Link) probe() (err error) {
	for _, l.inline = range []int{inlineLimit, headSize, 0} {
		var qp *verbs.QP
		if qp, err = l.newQP(small); err == nil {
			return qp.Close()
		}
	}
	return fmt.Errorf("making a reliable connection: %w", err)
}

// Card returns what other ranks need to know of this one.
func (l *Link) Card() []byte { return l.port.card.encode() }

// Meet takes the ranks' cards, which are empty for those that this link does not
// serve, and a link to the same ranks that has not been started. From now on side
// belongs to l, even if Meet fails.
func (l *Link) Meet(cards [][]byte, side contract.Link) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.side, l.peers = side, make([]*peer, l.job.Size)
	side.Start(l.sideWoke)
	if len(cards) != l.job.Size {
		return fmt.Errorf("verbs: %d cards for %d ranks", len(cards), l.job.Size)
	}
	for rank, encoded := range cards {
		if len(encoded) == 0 || rank == l.job.Rank {
			continue
		}
		theirs, err := decodeCard(encoded)
		if err != nil {
			return fmt.Errorf("verbs: rank %d: %w", rank, err)
		}
		if _, _, ok := route(&l.port.card, &theirs, true); !ok {
			return fmt.Errorf("verbs: rank %d is not on the network of %s", rank, l.port)
		}
		l.peers[rank] = &peer{rank: rank, card: theirs}
		l.served++
	}
	l.alarm.timer = time.AfterFunc(restTime, l.endRest)
	l.alarm.auditor, l.alarm.auditing = time.AfterFunc(auditTime, l.audit), true
	l.workers.Go(l.watchCard)
	l.workers.Go(l.watchNudges)
	l.pollSide()
	return nil
}

// Start implements contract.Link.
func (l *Link) Start(wake func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.alarm.wake = wake
}

// Limits implements contract.Link.
func (l *Link) Limits() contract.Limits {
	return contract.Limits{Eager: eagerLimit, Body: classes[large].body}
}

// Ready implements contract.Link. Only polling tells.
func (l *Link) Ready() bool { return true }

// counts returns the counts so far.
func (l *Link) counts() stats {
	l.mu.Lock()
	counts := l.stats
	l.mu.Unlock()
	l.cache.count(&counts)
	return counts
}

// Close implements contract.Link. It may follow Open or Meet directly.
func (l *Link) Close() error {
	l.mu.Lock()
	if l.closing {
		l.mu.Unlock()
		return nil
	}
	l.closing = true
	errs := []error{l.drain()}
	for _, p := range l.peers {
		if p != nil {
			l.lose(p, errClosed)
		}
	}
	l.closed = true
	for l.users > 0 {
		l.nap()
	}
	if l.alarm.timer != nil {
		l.alarm.timer.Stop()
		l.alarm.auditor.Stop()
	}
	close(l.nudge)
	l.mu.Unlock()

	l.cq.Interrupt()
	l.workers.Wait()
	if l.side != nil {
		errs = append(errs, l.side.Close())
	}
	for _, p := range l.peers {
		if p != nil {
			errs = append(errs, p.closeQPs())
		}
	}
	return errors.Join(append(errs, l.cache.close(), l.closePools(), l.port.device.Close())...)
}

var errClosed = errors.New("the verbs link was closed")

// drain waits until the peers' cards hold every frame that was Taken. What arrives
// meanwhile is dropped, so that two ranks that close do not wait for each other.
func (l *Link) drain() error {
	for deadline := time.Now().Add(closeTime); ; l.nap() {
		l.reapAll()
		for f := l.ready.pop(); f != nil; f = l.ready.pop() {
			l.recycle(f)
		}
		l.replenish()
		var owed []int
		for _, p := range l.peers {
			if p != nil && p.cause == nil && p.unconfirmed > 0 {
				owed = append(owed, p.rank)
			}
		}
		if len(owed) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("verbs: ranks %v did not take this rank's last frames within %v", owed, closeTime)
		}
	}
}

// nap lets go of the lock for a moment.
func (l *Link) nap() {
	l.mu.Unlock()
	time.Sleep(napTime)
	l.mu.Lock()
}

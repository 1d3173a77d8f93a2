package shm

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contest"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// Link is a rank's part of its host's shared memory. It is a contract.Link, HostMapper,
// Contender, Express, Board and Allocator.
type Link struct {
	*segment
	self  int     // an index of peers
	peers []peer  // the ranks of this host, this one included
	index []int32 // by world rank
	own   *status
	inbox *queue
	lock  int // holds this rank's byte of the memfd locked while it lives
	bell  *os.File

	next    atomic.Uint64 // the place that Poll reads next
	noticed atomic.Uint64 // header.departures, once every one has been reported
	leaving []departure

	level   contract.Urgency
	blocked []int // peers whose queue was full at the last try
	plea    *time.Timer
	pleaDue atomic.Bool
	pleaSet atomic.Bool

	poke       chan struct{} // has the watcher call wake
	stop       chan struct{}
	goroutines sync.WaitGroup

	streamed int // streamedCopy

	rows  rows
	heap  heap
	views views
}

type peer struct {
	rail      contract.Rail
	link      *Link
	index     int // of Link.peers
	queue     *queue
	status    *status
	rank, pid int
	bell      int
	next      uint64      // the place after the last that Put has filled
	written   []byte      // the body that it has put there, until this rank waits for the peer
	refusals  int         // in a row
	blocked   bool        // in Link.blocked
	noticed   bool        // in Link.leaving, or reported
	reported  bool        // as lost
	forbidden atomic.Bool // the kernel refuses a copy between the two processes

	contests map[int]*contest.Contest // for its messages, by class

	trustedUntil atomic.Int64 // since epoch; see holdsPID
}

// Start implements contract.Link.
func (l *Link) Start(wake func()) {
	l.plea = time.AfterFunc(time.Hour, func() {
		l.pleaDue.Store(true)
		l.pleaSet.Store(false)
		select {
		case l.poke <- struct{}{}:
		default:
		}
	})
	l.plea.Stop()
	l.goroutines.Go(func() {
		for count := make([]byte, 8); ; wake() {
			if _, err := l.bell.Read(count); err != nil {
				return
			}
		}
	})
	l.goroutines.Go(func() { l.watch(wake) })
}

// Limits implements contract.Link.
func (*Link) Limits() contract.Limits { return contract.Limits{Eager: eagerSize, Body: bodySize} }

// Send implements contract.Link.
func (l *Link) Send(rank int, h *contract.Header, body *contract.Body) contract.Outcome {
	to := int(l.index[rank])
	p, q := &l.peers[to], &l.queues[to]
	place, ok := p.claim()
	if !ok {
		if l.statuses[to].state.Load() >= left {
			return contract.Taken
		}
		l.refused(to)
		return contract.Refused
	}
	q.fill(place, l.self, h, body)
	p.refusals = 0
	l.ring(to, p.rail.Urgency(place, h.Urgency))
	return contract.Taken
}

// refused notes a full queue. Most often its owner is polling and makes room at
// once, so nobody is woken until this rank loses patience or stops trying.
func (l *Link) refused(to int) {
	p := &l.peers[to]
	if p.refusals++; !p.blocked {
		p.blocked = true
		l.blocked = append(l.blocked, to)
	}
	switch {
	case l.level != contract.Urgent || l.pleaDue.Load():
		l.plead()
	case p.refusals%patientRefusals == 0:
		l.ring(to, contract.Urgent)
	case !l.pleaSet.Load():
		l.pleaSet.Store(true)
		l.plea.Reset(pleadDelay)
	}
}

// plead wakes the owners of the queues that were full, and asks to be woken in turn.
func (l *Link) plead() {
	l.pleaDue.Store(false)
	for _, to := range l.blocked {
		p, q := &l.peers[to], &l.queues[to]
		if p.blocked = false; p.refusals == 0 {
			continue
		}
		l.own.starved.Store(1)
		q.wanted.Store(1)
		q.press(contract.Urgent, p.rail.Head+cells)
		if q.head.Load() != p.rail.Head || l.statuses[to].state.Load() >= left {
			l.knock(l.self)
		} else {
			l.ring(to, contract.Urgent)
		}
	}
	l.blocked = l.blocked[:0]
}

// ring wakes a rank if it has asked for that.
func (l *Link) ring(to int, urgency contract.Urgency) {
	level := &l.statuses[to].level
	for armed := level.Load(); armed != 0 && uint32(urgency) >= armed; armed = level.Load() {
		if level.CompareAndSwap(armed, 0) {
			l.knock(to)
			return
		}
	}
}

func (l *Link) knock(to int) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(l.peers[to].bell), uintptr(unsafe.Pointer(&one)), 8)
}

// Ready implements contract.Link.
func (l *Link) Ready() bool {
	_, filled := l.inbox.filled(l.next.Load())
	return filled || l.header.departures.Load() != l.noticed.Load()
}

// Poll implements contract.Link.
func (l *Link) Poll(sink contract.Sink) bool {
	first := l.next.Load()
	place := first
	for ; place-first < pollCells; place++ {
		flag, filled := l.inbox.filled(place)
		if !filled {
			break
		}
		if sender, h, body := l.inbox.read(place, flag); !l.peers[sender].reported {
			sink.Deliver(l.peers[sender].rank, h, body)
		}
		if (place+1)%contract.HeadEvery == 0 {
			l.makeRoom(place + 1)
		}
	}
	if place != first {
		vec.Publish(&l.next, place)
	}
	return l.header.departures.Load() != l.noticed.Load() && l.reportDepartures(sink) || place != first
}

func (l *Link) makeRoom(head uint64) {
	l.inbox.head.Store(head)
	if l.inbox.wanted.Load() == 0 {
		return
	}
	l.inbox.wanted.Store(0)
	for i := range l.statuses {
		if starved := &l.statuses[i].starved; starved.Load() != 0 && starved.Swap(0) != 0 {
			l.knock(i)
		}
	}
}

// Arm implements contract.Link.
func (l *Link) Arm(level contract.Urgency) {
	l.level = level
	l.own.level.Store(uint32(level))
	if level != contract.Urgent && len(l.blocked) > 0 {
		l.plead()
	}
}

// Close implements contract.Link.
func (l *Link) Close() error {
	if l.plea != nil {
		l.plea.Stop()
	}
	close(l.stop)
	_ = l.bell.SetReadDeadline(time.Unix(1, 0))
	l.goroutines.Wait()
	l.depart(l.self, left)
	l.release()
	return nil
}

func (l *Link) release() {
	for i := range l.peers {
		if i != l.self {
			_ = unix.Close(l.peers[i].bell)
		}
	}
	_ = l.bell.Close()
	if l.lock >= 0 {
		_ = unix.Close(l.lock)
	}
	l.views.close()
	l.rows.close()
	// A goroutine that is just leaving a wait may look at the queue once more.
	_ = orphan(l.fixed)
	runtime.AddCleanup(l, unmap, l.fixed)
	l.heap.close()
}

package shm

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
)

// A rank holds a lock on one byte of the memfd, which the kernel drops when it ends.
// Unlike a process number, that is true of a zombie and is never reused, and it
// costs no descriptor for each peer.

func byteLock(index int) *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(index), Len: 1}
}

func (l *Link) takeLock() error {
	// A lock belongs to an open file, and the one that was passed is everybody's.
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(l.fd), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening the shared memory again: %w", err)
	}
	l.lock = fd
	if err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, byteLock(l.self)); err != nil {
		return fmt.Errorf("locking a byte of the shared memory: %w", err)
	}
	return nil
}

// lives reports whether a rank is still in the job, and marks it dead if it has just
// been found so.
func (l *Link) lives(index int) bool {
	switch l.statuses[index].state.Load() {
	case absent:
		if _, ok := parentOf(l.peers[index].pid); ok {
			return true
		}
	case running:
		lock := byteLock(index)
		if unix.FcntlFlock(uintptr(l.fd), unix.F_OFD_GETLK, lock) != nil || lock.Type != unix.F_UNLCK {
			return true
		}
	default:
		return false
	}
	l.depart(index, dead)
	return false
}

var epoch = time.Now()

// holdsPID is lives for a copy between processes, which needs only that the rank has not
// left and that its number is not another's. The kernel is asked once in a while, since
// all ranks would queue for the memfd's list of locks.
func (l *Link) holdsPID(index int) bool {
	trusted, now := &l.peers[index].trustedUntil, time.Since(epoch)
	if now < time.Duration(trusted.Load()) {
		return l.statuses[index].state.Load() < left
	}
	alive := l.lives(index)
	if alive {
		trusted.Store(int64(now + pidTrust))
	}
	return alive
}

// parentOf returns the parent of a process, or false if that has ended.
func parentOf(pid int) (int, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if err != nil || len(fields) < 2 {
		return 0, unix.Kill(pid, 0) == nil // /proc may hide it
	}
	parent, _ := strconv.Atoi(string(fields[1]))
	return parent, fields[0][0] != 'Z' && fields[0][0] != 'X'
}

// depart gives a rank a final state, and wakes those that may be waiting for it.
func (l *Link) depart(index int, final uint32) {
	state := &l.statuses[index].state
	if !state.CompareAndSwap(absent, final) && !state.CompareAndSwap(running, final) {
		return
	}
	l.header.departures.Add(1)
	for i := range l.statuses {
		if s := &l.statuses[i]; s.state.Load() == running {
			if s.starved.Load() != 0 || final == dead {
				l.knock(i) // the dead may have taken its level and not rung
			} else {
				l.ring(i, contract.Transfer)
			}
		}
	}
}

// Exited implements contract.Link.
func (l *Link) Exited(rank int) {
	l.depart(int(l.index[rank]), dead)
}

// watch checks that the next living rank is so, and calls wake for what no bell
// announces.
func (l *Link) watch(wake func()) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for known := 0; ; {
		select {
		case <-l.stop:
			return
		case <-l.poke:
			wake()
		case <-ticker.C:
			for step := 1; step < len(l.peers) && !l.lives((l.self+step)%len(l.peers)); {
				step++
			}
			// Whoever marked a rank may have died before it counted that.
			if gone := l.countGone(); gone != known {
				known = gone
				l.header.departures.Add(1)
			}
			// A poll may have stopped short of a departure, at a place that was not filled.
			if l.header.departures.Load() != l.noticed.Load() {
				wake()
			}
		}
	}
}

func (l *Link) countGone() int {
	gone := 0
	for i := range l.statuses {
		if l.statuses[i].state.Load() >= left {
			gone++
		}
	}
	return gone
}

// departure is a rank that has gone, and the place before which its frames lie.
type departure struct {
	index int
	tail  uint64
}

// reportDepartures tells sink of the ranks that have gone and whose frames have all
// been read. It reports whether it got anywhere.
func (l *Link) reportDepartures(sink contract.Sink) bool {
	count := l.header.departures.Load()
	for i := range l.peers {
		if p := &l.peers[i]; !p.noticed && i != l.self && l.statuses[i].state.Load() >= left {
			p.noticed = true
			l.leaving = append(l.leaving, departure{i, l.inbox.tail.Load()})
		}
	}
	next, before := l.next.Load(), len(l.leaving)
	l.leaving = slices.DeleteFunc(l.leaving, func(d departure) bool {
		if d.tail > next {
			return false
		}
		cause := contract.ErrLeft
		if l.statuses[d.index].state.Load() == dead {
			cause = contract.ErrCrashed
		}
		l.peers[d.index].reported = true
		sink.Lost(l.peers[d.index].rank, cause)
		return true
	})
	if len(l.leaving) == 0 {
		l.noticed.Store(count)
		return before > 0
	}
	return l.skipAbandoned(next)
}

// skipAbandoned gets past a claimed place that no living rank is going to fill. It
// reports false if one is.
func (l *Link) skipAbandoned(place uint64) bool {
	for i := range l.statuses {
		if s := &l.statuses[i]; s.state.Load() == running && atomic.LoadUint64(&s.intent) == contract.Intent(l.self, place) {
			_, filled := l.inbox.filled(place)
			return filled
		}
	}
	if _, filled := l.inbox.filled(place); !filled {
		l.next.Store(place + 1)
		l.makeRoom(place + 1)
	}
	return true
}

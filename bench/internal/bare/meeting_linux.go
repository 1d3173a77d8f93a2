package bare

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/holdoff"
	"github.com/gorun/gorun/internal/vec"
)

const (
	pageSize = 64 << 10 // a multiple of any
	noteSize = 2 << 10
	// notes is how many a rank uses in turn. With more than two it can take a note's lines back
	// before the others look at them.
	notes = 4
	// scratchSize is that of each half, which meetings use in turn.
	scratchSize = 1 << 20
	// trayGap keeps trays out of each other's sets of the cache.
	trayGap = 384
	// slots is the depth of a stream: deep enough that its reader has forgotten a slot when it is reused.
	slots, slotSize = 128, 16 << 10

	seatSize = (int(unsafe.Sizeof(seat{})) + pageSize - 1) &^ (pageSize - 1)
)

// seat is the shared memory that one rank writes. It fills a note, a half of scratch or a
// slot, and then stores the flag, which the others load before they read. The atomics are
// sequentially consistent, and a place is written again only after a later flag from its readers.
type seat struct {
	scratch [2][scratchSize]byte
	trays   [scratchSize]byte // which the other ranks write too, when they hold one
	bodies  [slots][slotSize]byte
	notes   [notes]note
	slots   [slots]struct {
		flag  atomic.Uint64
		short [120]byte
	}
	taken atomic.Uint64 // the slots that it has read of the other rank's, for a long stream
}

// note has room beside its flag, and more on cache lines of their own.
type note struct {
	flag  atomic.Uint64
	short [120]byte
	long  [noteSize]byte
}

func (n *note) data(length int) []byte {
	if length <= len(n.short) {
		return n.short[:]
	}
	return n.long[:]
}

type meeting struct {
	seats   []*seat
	self    int
	crowded bool
	step    uint64 // the last meeting
	cursors [2]int // where the next step in each half of scratch starts
	swapped bool   // this rank holds the trays in the others' seats
	delay   holdoff.Delay
	delays  bool // it applies

	sent, received uint64 // slots, between two ranks
}

// await spins until a flag has reached want, and returns how often it had not.
func (m *meeting) await(flag *atomic.Uint64, want uint64) (misses int) {
	for ; flag.Load() < want; misses++ {
		if m.crowded {
			yield()
		}
	}
	return misses
}

func (m *meeting) holdOff() {
	if m.delays {
		m.delay.Wait()
	}
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// meet waits for all ranks. The next meeting is expected to have a note of n bytes.
func (m *meeting) meet(n int) {
	m.step++
	at, misses := m.step%notes, 0
	m.seats[m.self].notes[at].flag.Store(m.step)
	m.holdOff()
	for ; !m.complete(at); misses++ {
		if m.crowded {
			yield()
		}
	}
	m.delay.Learn(misses)
	next := &m.seats[m.self].notes[(m.step+1)%notes]
	if vec.Own(next.data(n)[:max(n, 1)]); n > len(next.short) {
		vec.Own(next.short[:1])
	}
}

func (m *meeting) complete(at uint64) bool {
	least := m.step
	for rank, s := range m.seats {
		if rank != m.self {
			least = min(least, s.notes[at].flag.Load())
		}
	}
	return least == m.step
}

// put streams src to the other of two ranks.
func (m *meeting) put(src []byte) {
	own, long := m.seats[m.self], len(src) > slots*slotSize/2
	for first := m.sent; len(src) > 0; m.sent++ {
		if long && m.sent-first >= slots/2 {
			m.await(&m.seats[1-m.self].taken, m.sent+1-slots/2)
		}
		n := min(len(src), slotSize)
		vec.Copy(own.slot(m.sent, n), src[:n])
		vec.Announce(&own.slots[m.sent%slots].flag, m.sent+1)
		if src = src[n:]; len(src) == 0 {
			vec.Own(own.slots[(m.sent+1)%slots].short[:1])
			vec.Own(own.slot(m.sent+1, n))
		}
	}
}

// take fills dst from the other rank's put. answer says that it follows a put of this rank's.
func (m *meeting) take(dst []byte, answer bool) {
	other, long := m.seats[1-m.self], len(dst) > slots*slotSize/2
	if answer {
		m.holdOff()
		m.delay.Learn(m.await(&other.slots[m.received%slots].flag, m.received+1))
	}
	for len(dst) > 0 {
		m.await(&other.slots[m.received%slots].flag, m.received+1)
		n := min(len(dst), slotSize)
		vec.Copy(dst[:n], other.slot(m.received, n))
		if dst, m.received = dst[n:], m.received+1; long {
			m.seats[m.self].taken.Store(m.received)
		}
	}
}

func (s *seat) slot(number uint64, n int) []byte {
	if short := s.slots[number%slots].short[:]; n <= len(short) {
		return short[:n]
	}
	return s.bodies[number%slots][:n]
}

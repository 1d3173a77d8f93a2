package shm

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/vec"
)

// A key is an address in its owner's process or, for Alloc memory, the allocation's
// offset and size and the buffer's start within it. Its length tells which.
const (
	addressKey = 8
	allocKey   = 24
)

func decodeAlloc(key []byte) (x extent, start int64) {
	le := binary.LittleEndian
	return extent{int64(le.Uint64(key)), int64(le.Uint64(key[8:]))}, int64(le.Uint64(key[16:]))
}

// Expose implements contract.Mover.
func (l *Link) Expose(key []byte, buf contract.Buffer) ([]byte, bool) {
	le := binary.LittleEndian
	if x, start, ok := l.heap.locate(&buf); ok {
		return le.AppendUint64(le.AppendUint64(le.AppendUint64(key, uint64(x.offset)), uint64(x.size)), uint64(start)), true
	}
	l.inbox.trail.Lay(l.exposures.Add(1))
	return le.AppendUint64(key, buf.Address()), true
}

// Conceal implements contract.Mover.
func (*Link) Conceal([]byte) {}

// Divide implements contract.Mover.
func (l *Link) Divide(rank int, key []byte, dst contract.Buffer, idle bool) int {
	from := int(l.index[rank])
	_, _, mapsDst := l.heap.locate(&dst)
	mapsSrc := len(key) == allocKey
	// A sender with an offer out is armed as Urgent only while it polls.
	polling := idle || l.statuses[from].level.Load() == uint32(contract.Urgent)
	switch {
	case !mapsSrc && !mapsDst && (l.peers[from].forbidden.Load() || polling && l.streams(from, dst.Len)):
		return contract.Streamed
	case mapsSrc == mapsDst && idle && dst.Len >= dividedCopy:
		return dst.Len / 2 &^ 4095
	case mapsDst && !mapsSrc && polling:
		return 0 // the sender needs no system call
	}
	return dst.Len
}

// streams reports whether the queue is the faster way for n bytes from a peer that is polling.
func (l *Link) streams(from, n int) bool {
	return n < l.streamed.anywhere || n < l.streamed.near && !l.far(from)
}

// far reports whether a peer that has just offered a key runs on a distant core. A streamed
// line then crosses too slowly: it does so twice, to be written and to be read.
func (l *Link) far(from int) bool {
	l.gauging.Lock()
	defer l.gauging.Unlock()
	p := &l.peers[from]
	if p.distance.Due() {
		// A trail that has not been laid again is in this core's cache.
		if each, mark := l.queues[from].trail.Follow(); mark != p.followed {
			p.followed = mark
			p.distance.Note(each >= l.farLine)
		}
	}
	return p.distance.Far
}

// Pull implements contract.Mover.
func (l *Link) Pull(rank int, key []byte, offset int, dst contract.Buffer) error {
	err := l.copy(rank, key, offset, dst, false)
	if len(key) == addressKey && !l.holdsPID(int(l.index[rank])) {
		return fault.ErrRankGone // its number may belong to another process by now
	}
	return err
}

// Push implements contract.Mover.
func (l *Link) Push(rank int, key []byte, offset int, src contract.Buffer) error {
	if len(key) == addressKey && !l.holdsPID(int(l.index[rank])) {
		return fault.ErrRankGone
	}
	return l.copy(rank, key, offset, src, true)
}

func (l *Link) copy(rank int, key []byte, offset int, local contract.Buffer, push bool) error {
	if len(key) == addressKey {
		return l.peers[l.index[rank]].copy(binary.LittleEndian.Uint64(key)+uint64(offset), local.Bytes(), push)
	}
	remote, err := l.view(key, offset+local.Len)
	if err != nil {
		return err
	}
	if push {
		vec.Copy(remote[offset:], local.Bytes())
	} else {
		vec.Copy(local.Bytes(), remote[offset:])
	}
	l.Unmap(rank, key)
	return nil
}

// Site implements contract.Mapper.
func (*Link) Site(key []byte) (uint64, bool) { return 0, len(key) == allocKey }

// Map implements contract.Mapper.
func (l *Link) Map(_ int, key []byte, n int, _ contract.Buffer) (contract.Buffer, error) {
	memory, err := l.view(key, n)
	return contract.Host(memory), err
}

// view returns the first n bytes of the buffer that a key names, until Unmap.
func (l *Link) view(key []byte, n int) ([]byte, error) {
	if len(key) != allocKey {
		return nil, contract.ErrRefused
	}
	x, start := decodeAlloc(key)
	end := allocBase + int64(len(l.peers))<<allocShift
	if x.offset < allocBase || x.size <= 0 || x.size > end-x.offset || start < 0 || start > x.size-int64(n) {
		return nil, fmt.Errorf("a key names %d bytes at %d of an allocation of %d", n, start, x.size)
	}
	memory, err := l.views.acquire(l.fd, x)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", contract.ErrRefused, err)
	}
	if int64(len(memory)) != x.size {
		l.views.release(x)
		return nil, fmt.Errorf("a key says %d bytes of an allocation of %d", x.size, len(memory))
	}
	return memory[start:][:n], nil
}

// Unmap implements contract.Mapper.
func (l *Link) Unmap(_ int, key []byte) {
	x, _ := decodeAlloc(key)
	l.views.release(x)
}

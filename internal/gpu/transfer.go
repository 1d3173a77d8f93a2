package gpu

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
)

// pair returns s as a buffer, given the length of the other side of a copy.
func (s Slice[T]) pair(other int) (contract.Buffer, error) {
	b, err := BufferOf(s)
	if err == nil && other != s.n {
		err = fault.Invalid("a copy between a device slice of %d elements and a slice of %d", s.n, other)
	}
	return b, err
}

// CopyFrom copies host into s, and waits.
func (s Slice[T]) CopyFrom(host []T) error {
	b, err := s.pair(len(host))
	if err != nil || b.Len == 0 {
		return err
	}
	return StreamOf(b).copyNow(b, b, contract.Host(elem.AsBytes(host)))
}

// CopyTo copies s into host, and waits.
func (s Slice[T]) CopyTo(host []T) error {
	b, err := s.pair(len(host))
	if err != nil || b.Len == 0 {
		return err
	}
	return StreamOf(b).copyNow(b, contract.Host(elem.AsBytes(host)), b)
}

// Copy copies src into dst, in order with the work on both their streams.
func Copy[T any](dst, src Slice[T]) error {
	from, err := BufferOf(src)
	if err != nil {
		return err
	}
	to, err := dst.pair(src.n)
	if err != nil || to.Len == 0 {
		return err
	}
	q := StreamOf(to)
	shared := q == StreamOf(from)
	if !shared {
		if err := StreamOf(from).Wait(); err != nil {
			return err
		}
	}
	switch {
	case overlap(to, from):
		return q.move(to, from)
	case shared:
		return q.Copy(to, from)
	}
	return q.copyNow(to, to, from)
}

// overlap reports whether two buffers share some bytes but not their start.
func overlap(a, b contract.Buffer) bool {
	return a.Addr != b.Addr && a.Addr < b.Addr+uint64(b.Len) && b.Addr < a.Addr+uint64(a.Len)
}

// move copies between buffers that overlap, which no driver does, and waits.
func (q *Stream) move(dst, src contract.Buffer) error {
	m, err := q.context.alloc(src.Len)
	if err != nil {
		return err
	}
	spare := contract.Buffer{Len: src.Len, Space: q, Addr: m.base}
	if err = q.Copy(spare, src); err == nil {
		err = q.copyNow(dst, dst, spare)
	}
	return cmp.Or(err, m.free())
}

// Fill queues a store of v in every element of s.
func (s Slice[T]) Fill(v T) error {
	b, err := BufferOf(s)
	if err != nil || b.Len == 0 {
		return err
	}
	return StreamOf(b).fill(b, elem.AsBytes([]T{v}))
}

func (q *Stream) fill(b contract.Buffer, pattern []byte) error {
	var err error
	switch n := len(pattern); {
	case bytes.Equal(pattern[1:], pattern[:n-1]):
		err = q.context.driver.Fill(q.queue, b.Addr, uint32(pattern[0]), 1, b.Len)
	case n%4 == 0 && b.Addr%4 == 0 && bytes.Equal(pattern[4:], pattern[:n-4]):
		err = q.context.driver.Fill(q.queue, b.Addr, binary.LittleEndian.Uint32(pattern), 4, b.Len/4)
	default:
		return q.spread(b, pattern)
	}
	if q.count(err) != nil {
		return fmt.Errorf("filling %d bytes on %v: %w", b.Len, q.context.device, err)
	}
	return nil
}

// spread fills b with a pattern of any length by doubling, which needs no kernel.
func (q *Stream) spread(b contract.Buffer, pattern []byte) error {
	seed := bytes.Repeat(pattern, max(1, min(b.Len, fillSeed)/len(pattern)))
	err := q.copyNow(b, b, contract.Host(seed))
	for done := len(seed); err == nil && done < b.Len; done *= 2 {
		err = q.Copy(b.Slice(done, b.Len), b.Slice(0, min(done, b.Len-done)))
	}
	return err
}

// Map calls use with s as host memory, after the work on its stream.
func (s Slice[T]) Map(use func(host []T)) (err error) {
	b, err := BufferOf(s)
	switch {
	case err != nil:
		return err
	case use == nil:
		return fault.Invalid("the function is nil")
	case b.Len == 0:
		use(make([]T, s.n))
		return nil
	}
	q := StreamOf(b)
	host, err := q.context.driver.Map(q.queue, b.Addr, b.Len)
	if err != nil {
		return fmt.Errorf("mapping memory of %v for the host: %w", q.context.device, err)
	}
	defer func() { err = cmp.Or(q.count(q.context.driver.Unmap(q.queue, b.Addr)), q.wait()) }()
	use(elem.FromBytes[T](host))
	return nil
}

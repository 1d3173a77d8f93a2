package shm

import (
	"encoding/binary"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/vec"
)

// A peer reaches Alloc memory through a mapping, whatever its shape. It reaches ordinary memory
// through the kernel, which takes too long over each run to serve a block.

// Register implements contract.RMA.
func (l *Link) Register(key []byte, buf contract.Buffer) ([]byte, bool) {
	at, allocated := l.heap.locate(buf.Span())
	switch {
	case buf.Block == nil && allocated:
		return at.appendTo(key), true
	case buf.Block == nil:
		return binary.LittleEndian.AppendUint64(key, buf.Address()), true
	case !allocated || buf.Addr != 0 || isThin(buf.Block):
		return key, false
	}
	longer := buf.Block.AppendShape(at.appendTo(key))
	if len(longer)-len(key) > contract.MaxKey {
		return key, false
	}
	return longer, true
}

// isThin reports whether a block had better be touched by its owner alone. Another core would
// take a whole cache line from the owner's for each run, and the owner would have to take it back.
func isThin(b *contract.Block) bool { return b != nil && b.Run < thinRun }

// Deregister implements contract.RMA.
func (*Link) Deregister([]byte) {}

// Divide implements contract.RMA.
func (l *Link) Divide(rank int, key []byte, dst contract.Buffer, idle bool) int {
	from := int(l.index[rank])
	mapsSrc, mapsDst := len(key) >= allocKey, !isThin(dst.Block) && l.Mappable(dst.Span())
	// A sender that waits for its FIN is armed as Urgent only while it polls.
	polling := idle || l.statuses[from].armed.Load() == uint32(contract.Urgent)
	switch {
	case mapsSrc && mapsDst && idle:
		return half(dst.Len)
	case mapsSrc:
		return dst.Len
	case mapsDst && polling:
		return 0 // the sender needs no system call
	case dst.Block != nil || l.peers[from].forbidden.Load() || polling && dst.Len < l.profile.SingleCopyFrom:
		return contract.Streamed
	case idle && dst.Len > l.profile.SingleCopyUpTo:
		return contract.Streamed
	case idle:
		return half(dst.Len)
	}
	return dst.Len
}

// half returns the receiver's share of n bytes that both sides copy.
func half(n int) int {
	if n < dividedCopy {
		return n
	}
	return n / 2 &^ 4095
}

// Get implements contract.RMA.
func (l *Link) Get(rank int, key []byte, offset int, dst contract.Buffer) error {
	if len(key) != addressKey {
		return l.copyMapped(rank, key, offset, dst, false)
	}
	p := &l.peers[l.index[rank]]
	err := p.copy(binary.LittleEndian.Uint64(key)+uint64(offset), dst, false)
	if !l.holdsPID(p.index) {
		return fault.ErrRankGone // its number may belong to another process by now
	}
	return err
}

// Put implements contract.RMA.
func (l *Link) Put(rank int, key []byte, offset int, src contract.Buffer) error {
	if len(key) != addressKey {
		return l.copyMapped(rank, key, offset, src, true)
	}
	p := &l.peers[l.index[rank]]
	if !l.holdsPID(p.index) {
		return fault.ErrRankGone
	}
	return p.copy(binary.LittleEndian.Uint64(key)+uint64(offset), src, true)
}

func (l *Link) copyMapped(rank int, key []byte, offset int, local contract.Buffer, put bool) error {
	memory, v, err := l.view(rank, key)
	if err != nil {
		return err
	}
	defer v.Unmap()
	remote := contract.Host(memory)
	if shape := key[allocKey:]; len(shape) > 0 {
		var axes [contract.MaxAxes]contract.Axis
		block, err := contract.ParseShape(shape, memory, &axes)
		if err != nil {
			return err
		}
		remote = contract.Strided(&block)
	}
	if offset < 0 || offset > remote.Len-local.Len {
		return errOutsideHeap
	}
	dst, src := local, remote.Slice(offset, offset+local.Len)
	if put {
		dst, src = src, dst
	}
	if dst.Plain() && src.Plain() && src.Len >= l.profile.NonTemporalFrom {
		vec.Stream(dst.Bytes(), src.Bytes())
	} else {
		contract.Copy(dst, src)
	}
	return nil
}

// Site implements contract.Mapper.
func (*Link) Site(key []byte) (uint64, bool) { return 0, len(key) == allocKey }

// Mappable implements contract.HostMapper.
func (l *Link) Mappable(buf []byte) bool {
	_, allocated := l.heap.locate(buf)
	return allocated
}

// Map implements contract.Mapper.
func (l *Link) Map(rank int, key []byte, n int, _ contract.Buffer) (contract.Buffer, contract.Mapping, error) {
	if len(key) != allocKey {
		return contract.Buffer{}, nil, contract.ErrRefused
	}
	memory, v, err := l.view(rank, key)
	if err != nil {
		return contract.Buffer{}, nil, err
	}
	if n > len(memory) {
		v.Unmap()
		return contract.Buffer{}, nil, errOutsideHeap
	}
	return contract.Host(memory[:n]), v, nil
}

// view returns a peer's memory from where a key points to the end of that allocation, until the view's Unmap.
func (l *Link) view(rank int, key []byte) (memory []byte, v *view, err error) {
	at, err := parseHeapRef(key)
	if err != nil {
		return nil, nil, err
	}
	memory, err = l.withRoom(func() (memory []byte, err error) {
		if v, err = l.views.acquire(int(l.index[rank]), at.allocation); err == nil {
			memory = v.memory[at.offset-v.granules.lo : at.allocation.hi-v.granules.lo]
		}
		return memory, err
	})
	return memory, v, err
}

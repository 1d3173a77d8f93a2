package inproc

import (
	"encoding/binary"

	"github.com/gorun/gorun/internal/contract"
)

// A Network is a contract.Mapper for host and device memory. A key is the number of
// a registered buffer, then 1 if it is Alloc memory. Only that counts as mappable, as
// between processes.

// divided is the length from which both sides copy.
const divided = 64 << 10

// Register implements contract.RMA.
func (n *Network) Register(key []byte, buf contract.Buffer) ([]byte, bool) {
	var mappable byte
	if buf.Plain() && n.holds(buf) {
		mappable = 1
	}
	x := &n.registered
	x.Lock()
	defer x.Unlock()
	x.count++
	x.buffers[x.count] = buf
	return append(binary.LittleEndian.AppendUint64(key, x.count), mappable), true
}

// Deregister implements contract.RMA.
func (n *Network) Deregister(key []byte) {
	n.registered.Lock()
	defer n.registered.Unlock()
	delete(n.registered.buffers, binary.LittleEndian.Uint64(key))
}

// Divide implements contract.RMA.
func (*Network) Divide(_ int, _ []byte, dst contract.Buffer, idle bool) int {
	if idle && dst.Space == nil && dst.Len >= divided {
		return dst.Len / 2
	}
	return dst.Len
}

// Get implements contract.RMA.
func (n *Network) Get(peer int, key []byte, offset int, dst contract.Buffer) error {
	src, _, err := n.Map(peer, key, offset+dst.Len, dst)
	if err != nil {
		return err
	}
	return move(dst.Space, dst, src.Slice(offset, src.Len))
}

// Put implements contract.RMA.
func (n *Network) Put(peer int, key []byte, offset int, src contract.Buffer) error {
	dst, _, err := n.Map(peer, key, offset+src.Len, src)
	if err != nil {
		return err
	}
	return move(src.Space, dst.Slice(offset, dst.Len), src)
}

func move(space contract.Space, dst, src contract.Buffer) error {
	if space == nil {
		contract.Copy(dst, src)
		return nil
	}
	if err := space.Copy(dst, src); err != nil {
		return err
	}
	return space.Wait()
}

// Site implements contract.Mapper.
func (*Network) Site(key []byte) (uint64, bool) { return 0, key[8] == 1 }

// Mappable implements contract.HostMapper.
func (n *Network) Mappable(buf []byte) bool { return n.holds(contract.Host(buf)) }

// Map implements contract.Mapper.
func (n *Network) Map(_ int, key []byte, length int, _ contract.Buffer) (contract.Buffer, contract.Mapping, error) {
	n.registered.Lock()
	defer n.registered.Unlock()
	buf, ok := n.registered.buffers[binary.LittleEndian.Uint64(key)]
	if !ok || length > buf.Len {
		return contract.Buffer{}, nil, contract.ErrRefused
	}
	return buf.Slice(0, length), contract.SameProcess{}, nil
}

// Attach implements contract.Sharer.
func (n *Network) Attach(peer int, key []byte, length int) ([]byte, contract.Attachment, error) {
	buf, _, err := n.Map(peer, key, length, contract.Buffer{})
	return buf.Bytes(), collected{}, err
}

// collected is an attachment on the Go heap, where no memory is used again while a slice reaches it.
type collected struct{}

func (collected) Detach() error { return nil }
func (collected) Free()         {}

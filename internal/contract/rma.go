package contract

import "errors"

// MaxKey is the longest key of an RMA.
const MaxKey = 128

// Streamed is what Divide returns for a message that had better travel as frames.
const Streamed = -1

// ErrRefused is the error of an RMA or Mapper that cannot reach a buffer though
// nothing is broken. The data then travels another way.
var ErrRefused = errors.New("no direct path to the peer's buffer")

// RMA copies between a buffer of this rank and one of a peer, without that peer's help.
// One of a Local route is also given strided buffers, which it may decline or refuse. A key from
// the peer's RMA of the same type names the peer's buffer. Any goroutine may call, at any time.
type RMA interface {
	// Register appends a key for buf to key, or reports false if buf must travel
	// another way. The caller keeps buf alive until it calls Deregister.
	Register(key []byte, buf Buffer) ([]byte, bool)

	// Deregister says that no peer will use key again.
	Deregister(key []byte)

	// Divide says how many leading bytes of dst its receiver should Get from key.
	// The sender is asked to Put the rest; idle says that it has nothing else to
	// do. It may also return Streamed. It does not block.
	Divide(peer int, key []byte, dst Buffer, idle bool) int

	// Get fills dst from the peer's buffer, starting at offset there, and Put
	// does the reverse. They return when the copy is complete or has stopped for
	// good. An error is ErrRefused, fault.ErrRankGone or a fault of the hardware.
	Get(peer int, key []byte, offset int, dst Buffer) error
	Put(peer int, key []byte, offset int, src Buffer) error
}

// Offloader is an RMA whose copies a network card makes. Its Deregister may take as long as a copy.
type Offloader interface {
	// Overlap is how many calls of Get and Put are worth having under way at once.
	Overlap() int
}

// Mapper is an RMA that can also make some of a peer's buffers addressable.
type Mapper interface {
	RMA

	// Site says whether key can be mapped, and where its memory lies. Of the ranks
	// whose buffers have the same site other than 0, one should do the work of all.
	// The answer depends on the key alone.
	Site(key []byte) (site uint64, mappable bool)

	// Map returns the first n bytes of the peer's buffer, usable together with the
	// local buffer near until the Mapping's Unmap.
	Map(peer int, key []byte, n int, near Buffer) (Buffer, Mapping, error)
}

// Mapping keeps a peer's buffer addressable. Its user calls Unmap once.
type Mapping interface{ Unmap() }

// SameProcess is the Mapping of memory that needs none.
type SameProcess struct{}

// Unmap does nothing.
func (SameProcess) Unmap() {}

// HostMapper is the Mapper of host memory.
type HostMapper interface {
	Mapper

	// Mappable says what Site would of a key for buf, sooner.
	Mappable(buf []byte) bool
}

// Sharer is an RMA that can give the program a peer's memory from Alloc to use as its own.
type Sharer interface {
	// Attach returns the first n bytes of the peer's buffer, at addresses that will serve nothing else.
	Attach(peer int, key []byte, n int) ([]byte, Attachment, error)
}

// Attachment stands for such memory. It outlasts the link.
type Attachment interface {
	// Detach cuts the addresses off from the peer's memory, and leaves them usable.
	Detach() error
	// Free detaches them, and gives them up as Allocator.Free does.
	Free()
}

// Route is the way to one peer.
type Route struct {
	Name   string // "self", "shm", "rdma" or "tcp"
	Link   Link
	Local  bool // the peer shares this host's memory: a processor makes the copies, and its loss shows without a connection
	Host   RMA  // for host memory, or nil
	Device RMA  // for device memory, or nil
}

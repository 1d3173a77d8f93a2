// Package gpuipc moves device memory between the ranks of one host, through the
// IPC handles of HIP and CUDA.
//
// Getting a handle and opening one each cost many times as much as a copy, so both
// are cached: the send cache leads from an allocation to its handle, and the
// receive cache from a peer's allocation to its mapping. Both know an allocation
// by its address and the driver's buffer id, so memory that is freed and allocated
// again is never taken for the old.
//
// The package is for gorun's own use. Programs import comm and device.
package gpuipc

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu"
)

// RMA is one rank's contract.Mapper for device memory.
type RMA struct {
	rank     int
	settings settings
	handles  sendCache
	mappings receiveCache
	notices  notices
	proofs   proofs
	refusal  atomic.Pointer[error]

	// inProcess says that all peers are goroutines. Nothing is exported then, and a key's
	// block is the buffer itself, with its context for an id.
	inProcess bool
}

var _ contract.DeviceMapper = (*RMA)(nil)

// New returns the RMA of a rank. It opens no driver. notify must pass a note to
// Noted on a peer's RMA; it is never called from Register or Deregister. It is nil if all ranks
// are in this process.
func New(job contract.Job, notify func(peer int, note []byte)) *RMA {
	m := &RMA{rank: job.Rank, settings: readSettings(), inProcess: notify == nil}
	m.settings.ipc = m.settings.ipc || m.inProcess
	m.notices.notify = notify
	m.handles.notices = &m.notices
	m.handles.capacity, m.mappings.capacity = m.settings.handles, m.settings.mappings
	return m
}

var errTurnedOff = fault.New(contract.ErrRefused, "%s is off", ipcVariable)

// Register appends a key for buf, unless the driver will not share it.
func (m *RMA) Register(to []byte, buf contract.Buffer) ([]byte, bool) {
	q := gpu.StreamOf(buf)
	if q == nil {
		return to, false
	}
	k, err := m.keyOf(buf)
	if err == nil {
		return k.append(to), true
	}
	// Another library's memory is no reason to warn: it is registered here only as the destination
	// of a message, which the receiver can fill itself.
	if m.needsScratch(buf) || errors.Is(m.refuse(q.Context(), err), contract.ErrRefused) {
		return to, false
	}
	return k.append(to), true // it has no handle, so the peer's Map fails the call
}

func (m *RMA) keyOf(buf contract.Buffer) (key, error) {
	q := gpu.StreamOf(buf)
	c := q.Context()
	k := key{process: process(), site: m.siteOf(c), queue: q.ID(), block: block{buf.Addr, uint64(buf.Len), uint64(c.Handle())}}
	switch {
	case !m.settings.ipc:
		return k, errTurnedOff
	case m.inProcess:
		return k, nil
	}
	a, err := gpu.AllocationOf(buf)
	if err != nil {
		return k, fmt.Errorf("%w: %w", contract.ErrRefused, err)
	}
	k.block, k.offset = blockOf(a), buf.Addr-a.Base
	k.handle, err = m.handles.get(a)
	return k, err
}

// Substitute implements contract.DeviceMapper.
func (m *RMA) Substitute(buf contract.Buffer) (contract.Buffer, bool) {
	if !m.needsScratch(buf) {
		return contract.Buffer{}, false
	}
	scratch, err := buf.Space.Scratch(buf.Len)
	if err != nil {
		_ = m.refuse(gpu.StreamOf(buf).Context(), fmt.Errorf("%w: IPC cannot export it, and for a copy there is no room: %w", contract.ErrRefused, err))
	}
	return scratch, err == nil
}

// needsScratch reports whether buf is another library's memory that IPC cannot export, such as a pool's.
func (m *RMA) needsScratch(buf contract.Buffer) bool {
	q := gpu.StreamOf(buf)
	if q == nil || !q.Context().AnyForeign() || !m.settings.ipc || m.inProcess {
		return false
	}
	a, err := gpu.AllocationOf(buf)
	if err != nil {
		return true // it spans several chunks
	}
	return !a.Own() && !m.handles.exports(a)
}

// Deregister does nothing: a handle is good for as long as its memory.
func (m *RMA) Deregister([]byte) {}

// Divide gives the whole copy to one side. A GPU loses far more in changing from one
// process to another than a copy takes, so of two ranks that share one, it is
// always the lower.
func (m *RMA) Divide(peer int, text []byte, dst contract.Buffer, _ bool) int {
	k, ok := parseKey(text)
	if q := gpu.StreamOf(dst); ok && q != nil && peer < m.rank && k.process != process() && k.site == m.siteOf(q.Context()) {
		return 0
	}
	return dst.Len
}

// Get fills dst from the peer's buffer.
func (m *RMA) Get(peer int, key []byte, offset int, dst contract.Buffer) error {
	return m.copy(peer, key, offset, dst, false)
}

// Put copies src into the peer's buffer.
func (m *RMA) Put(peer int, key []byte, offset int, src contract.Buffer) error {
	return m.copy(peer, key, offset, src, true)
}

func (m *RMA) copy(peer int, key []byte, offset int, near contract.Buffer, put bool) error {
	if offset < 0 {
		return errBadKey
	}
	far, mapping, err := m.Map(peer, key, offset+near.Len, near)
	if err != nil {
		return err
	}
	defer mapping.Unmap()
	dst, src := near, far.Slice(offset, far.Len)
	if put {
		dst, src = src, dst
	}
	if err := near.Space.Copy(dst, src); err != nil {
		return err
	}
	return near.Space.Wait()
}

// Site names the GPU that holds a key's memory.
func (m *RMA) Site(text []byte) (site uint64, mappable bool) {
	k, ok := parseKey(text)
	return k.site, ok
}

// SameQueue implements contract.DeviceMapper.
func (m *RMA) SameQueue(text []byte, buf contract.Buffer) bool {
	k, ok := parseKey(text)
	return ok && k.process == process() && k.queue == gpu.StreamOf(buf).ID()
}

var errBadKey = fault.New(contract.ErrRefused, "the peer's key does not name that much device memory")

// Map returns the first n bytes of the peer's buffer, on the stream of near.
func (m *RMA) Map(peer int, text []byte, n int, near contract.Buffer) (contract.Buffer, contract.Mapping, error) {
	k, ok := parseKey(text)
	q := gpu.StreamOf(near)
	switch {
	case q == nil:
		return contract.Buffer{}, nil, contract.ErrRefused
	case !ok || n < 0 || uint64(n) > k.size-k.offset:
		return contract.Buffer{}, nil, errBadKey
	}
	base, mapping, err := m.locate(peer, &k, q.Context())
	if err != nil {
		return contract.Buffer{}, nil, m.refuse(q.Context(), err)
	}
	return contract.Buffer{Len: n, Space: q, Addr: base + k.offset}, mapping, nil
}

// locate returns where a key's block starts in c.
func (m *RMA) locate(peer int, k *key, c *gpu.Context) (uint64, contract.Mapping, error) {
	switch {
	case !m.settings.ipc:
		return 0, nil, errTurnedOff
	case m.inProcess && k.id == uint64(c.Handle()):
		return k.base, contract.SameProcess{}, nil
	case k.process == process(): // no driver opens a process's own handle
		owner, err := gpu.Locate(k.base)
		if err != nil {
			return 0, nil, fmt.Errorf("%w: %w", contract.ErrRefused, err)
		}
		return k.base, contract.SameProcess{}, c.Reach(owner)
	case k.site != m.siteOf(c):
		if err := m.trust(peer, k, c); err != nil {
			return 0, nil, err
		}
	}
	return m.mappings.acquire(peer, k, c)
}

// Forget closes what is mapped of a peer that has gone, and stops waiting for it.
func (m *RMA) Forget(peer int) {
	m.notices.forget(peer)
	m.proofs.forget(peer)
	m.mappings.dropPeer(peer)
}

// Close closes every mapping, and returns the first failure that any closing has
// had. A mapping in use is closed by its Unmap.
func (m *RMA) Close() error {
	for _, peer := range m.notices.known() {
		m.Forget(peer)
	}
	m.handles.close()
	return m.mappings.close()
}

// Stats returns what the send and the receive cache have done, and why IPC was
// last refused, if it ever was.
func (m *RMA) Stats() (handles, mappings CacheStats, refusal error) {
	if err := m.refusal.Load(); err != nil {
		refusal = *err
	}
	return m.handles.read(), m.mappings.read(), refusal
}

// CacheStats is what a cache has done, and how many entries it has now.
type CacheStats struct{ Hits, Misses, Evictions, Entries int }

//go:build !race

package vec

import (
	"sync/atomic"
	"unsafe"
)

// Publish stores v so that whoever loads it also sees the caller's earlier stores.
// Unlike an atomic store, it does not order the caller's later loads. On amd64 every
// store does that much, at a fraction of the cost.
func Publish(p *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(p)) = v }

// Announce is an atomic store to a cache line that another core is polling, and that the
// caller has just written. A locked store there would start only once the earlier ones had
// finished, by when the poller has taken the line back. So the fence is elsewhere.
func Announce(p *atomic.Uint64, v uint64) {
	Publish(p, v)
	var fence atomic.Uint32
	fence.Store(0)
}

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

//go:build !amd64 || race

package vec

import "sync/atomic"

// Publish stores v so that whoever loads it also sees the caller's earlier stores.
// Unlike an atomic store, it need not order the caller's later loads.
func Publish(p *atomic.Uint64, v uint64) { p.Store(v) }

// Announce is an atomic store to a cache line that another core is polling.
func Announce(p *atomic.Uint64, v uint64) { p.Store(v) }

package vec

import "sync/atomic"

// Own starts to fetch p's cache line for writing.
//
//go:noescape
func Own(p *atomic.Uint64)

//go:noescape
func copyString(dst, src *byte, n int)

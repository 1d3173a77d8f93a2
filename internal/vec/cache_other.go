//go:build !amd64

package vec

import "sync/atomic"

// Own would start to fetch p's cache line for writing.
func Own(*atomic.Uint64) {}

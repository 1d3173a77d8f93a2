// Package vec combines and copies host memory with vector instructions.
package vec

import "github.com/gorun/gorun/internal/elem"

// Reduce stores ((srcs[0] op srcs[1]) op srcs[2])… into every one of dsts.
func Reduce(kind elem.Kind, op elem.Op, dsts, srcs [][]byte) { reducePlain(kind, op, dsts, srcs, 0) }

// Stream copies src to dst, past the caches where it can.
func Stream(dst, src []byte) { copy(dst, src) }

// Pause tells the processor that the caller is spinning.
func Pause() {}

// Prefetch asks for every cache line of b.
func Prefetch(b []byte) {}

// Name is the instruction set in use.
func Name() string { return "go" }

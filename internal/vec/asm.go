//go:build amd64 || arm64

package vec

// run applies a kernel to n bytes of each slice from at on. It needs two
// sources and a destination at least. Only amd64 heeds access.
//
//go:noescape
func run(kernel uintptr, dsts, srcs [][]byte, at, n int, access Access)

// streamLines fills dst, which is one or more whole cache lines, from src with
// non-temporal stores, and fences them.
//
//go:noescape
func streamLines(dst, src []byte)

// Pause tells the processor that the caller is spinning on memory.
func Pause()

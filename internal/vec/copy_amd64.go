//go:build !race

package vec

import (
	"math"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gorun/gorun/internal/machine"
)

// longCopy is the length from which Go's copy can be beaten. The string instruction has to
// repay its start, which is slow on Zen 3, and vectors need something to fetch ahead.
var longCopy = [...]int{
	machine.Intel: 1 << 10, machine.Other: 1 << 10, machine.Skylake: 2 << 10, machine.Zen3: 4 << 10, machine.Zen5: 2 << 10,
}[machine.Processor()]

// mostByVectors is the length up to which vectors that fetch ahead beat the string instruction.
var mostByVectors = [...]int{
	machine.Intel: 128 << 10, machine.Other: 0, machine.Skylake: math.MaxInt, machine.Zen3: 0, machine.Zen5: 0,
}[machine.Processor()]

// Copy is copy for slices that do not overlap, where one may be in another core's cache.
// The string instruction takes over whole lines of dst without fetching what they held,
// which is up to three times as fast there. Go's copy uses it only on Intel's newer processors.
func Copy(dst, src []byte) {
	if len(src) < longCopy {
		copy(dst, src)
		return
	}
	copyLong(dst, src[:min(len(src), len(dst))], len(src) <= mostByVectors && cpu.X86.HasAVX)
}

func copyLong(dst, src []byte, vectors bool) {
	// Some of AMD's processors crawl when dst is a few bytes further into its page than src.
	ahead := (uintptr(unsafe.Pointer(unsafe.SliceData(dst))) - uintptr(unsafe.Pointer(unsafe.SliceData(src)))) % 4096
	if vectors || cpu.X86.HasERMS && (ahead == 0 || ahead >= 32) {
		for len(src) >= 2*lineBytes {
			n := copyPiece(dst, src, vectors)
			dst, src = dst[n:], src[n:]
		}
	}
	copy(dst, src)
}

// copyPiece copies the start of src. Its prologue lets the scheduler in.
//
//go:noinline
func copyPiece(dst, src []byte, vectors bool) int {
	const piece = 1 << 20
	n := min(len(src), piece)
	if vectors {
		n &^= 2*lineBytes - 1
		copyLines(&dst[0], &src[0], n)
	} else {
		copyString(&dst[0], &src[0], n)
	}
	return n
}

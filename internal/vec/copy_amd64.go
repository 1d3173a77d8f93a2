//go:build !race

package vec

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gorun/gorun/internal/machine"
)

// stringCopy is the length from which the string instruction repays its start, which is
// slow on Zen 3.
var stringCopy = [...]int{machine.Cheap: 1 << 10, machine.Fair: 1 << 10, machine.Dear: 4 << 10}[machine.KernelCopy()]

// Copy is copy for slices that do not overlap, where one may be in another core's cache.
// The string instruction takes over whole lines of dst without fetching what they held,
// which is up to three times as fast there. Go's copy uses it only on Intel's processors.
func Copy(dst, src []byte) {
	if len(src) < stringCopy {
		copy(dst, src)
		return
	}
	copyLong(dst, src[:min(len(src), len(dst))])
}

func copyLong(dst, src []byte) {
	// Some of AMD's processors crawl when dst is a few bytes further into its page than src.
	ahead := (uintptr(unsafe.Pointer(unsafe.SliceData(dst))) - uintptr(unsafe.Pointer(unsafe.SliceData(src)))) % 4096
	if !cpu.X86.HasERMS || ahead != 0 && ahead < 32 {
		copy(dst, src)
		return
	}
	for len(src) > 0 {
		n := copyPiece(dst, src)
		dst, src = dst[n:], src[n:]
	}
}

// copyPiece copies the start of src. Its prologue lets the scheduler in.
//
//go:noinline
func copyPiece(dst, src []byte) int {
	const piece = 1 << 20
	n := min(len(src), piece)
	copyString(&dst[0], &src[0], n)
	return n
}

//go:build !race

package vec

import (
	"testing"

	"golang.org/x/sys/cpu"
)

func TestEitherLongCopyIsCopy(t *testing.T) {
	for _, vectors := range []bool{false, cpu.X86.HasAVX} {
		checkCopy(t, func(dst, src []byte) { copyPieces(dst, src[:min(len(src), len(dst))], vectors) })
	}
}

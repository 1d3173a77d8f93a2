//go:build !amd64 && !arm64

package vec

func vectorVariants() []variant { return nil }

func run(uintptr, [][]byte, [][]byte, int, int, Access) {
	panic("vec: this architecture has no kernels")
}

func streamLines(dst, src []byte) { copy(dst, src) }

// Pause does nothing on this architecture.
func Pause() {}

//go:build amd64 || arm64

package native

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// action is the kernel's struct sigaction on amd64 and arm64.
type action struct{ handler, flags, restorer, mask uint64 }

const (
	onStack    = 0x08000000 // SA_ONSTACK
	lastSignal = 31         // the real-time signals above it are libc's business
)

// sigaction fails only for a signal that cannot be caught, which no library has
// changed either.
func sigaction(signal int, set, old *action) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), unsafe.Sizeof(action{}.mask), 0, 0)
}

// keeping stops one KeepSignals from taking another's intruders for Go's handlers.
var keeping sync.Mutex

// KeepSignals runs f, and puts back the signal handlers that it replaced. A
// library built on LLVM installs its own, and under those a nil dereference in Go
// kills the process instead of panicking.
//
// A new SIGFPE handler stays, on the signal stack as Go requires: PoCL needs it
// for kernels that divide by zero, and Go checks its own divisors.
func KeepSignals(f func()) {
	keeping.Lock()
	defer keeping.Unlock()
	var before [lastSignal + 1]action
	for s := 1; s <= lastSignal; s++ {
		sigaction(s, nil, &before[s])
	}
	f()
	for s := 1; s <= lastSignal; s++ {
		var now action
		sigaction(s, nil, &now)
		switch {
		case now == before[s]:
		case s == int(unix.SIGFPE):
			now.flags |= onStack
			sigaction(s, &now, nil)
		default:
			sigaction(s, &before[s], nil)
		}
	}
}

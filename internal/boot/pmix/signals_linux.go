//go:build amd64 || arm64

package pmix

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// action is the kernel's struct sigaction, which is only saved and put back.
type action [4]uint64

// lastStandardSignal leaves out the real-time signals, two of which the C library
// sets up for itself when it starts its first thread.
const lastStandardSignal = 31

func sigaction(signal int, set, old *action) {
	// This fails only for SIGKILL and SIGSTOP, whose action never changes.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), 8, 0, 0)
}

// sheltered runs f, which lets libpmix and libevent set themselves up. Go's
// handlers are put back afterwards, since a handler without SA_ONSTACK overruns a
// goroutine's stack. Threads that f starts inherit a mask that leaves the
// process's signals to Go's threads.
func sheltered(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var saved [lastStandardSignal + 1]action
	var blocked, old unix.Sigset_t
	for signal := 1; signal <= lastStandardSignal; signal++ {
		sigaction(signal, nil, &saved[signal])
		switch unix.Signal(signal) {
		case unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT:
			// A fault must still be reported by the thread that caused it.
		case unix.SIGURG:
			// The scheduler preempts this thread with it.
		default:
			blocked.Val[0] |= 1 << (signal - 1)
		}
	}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &old)
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) }()

	f()

	for signal := 1; signal <= lastStandardSignal; signal++ {
		var now action
		if sigaction(signal, nil, &now); now != saved[signal] {
			sigaction(signal, &saved[signal], nil)
		}
	}
}

package proc

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/control"
)

// deathSignal belongs to the first thread, on which packages are initialised.
var deathSignal = func() (signal int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&signal)), 0)
	return signal
}()

// MakeRoom runs this program again in this process, with a table for so many descriptors, so it
// must come before anything that cannot be done twice. It returns if there is no need, or no way.
//
// To grow a table that threads share, the kernel waits until every core has been seen outside
// it: 5 to 40 ms, where starting again takes 3. A thread's own table grows at once, and exec keeps it.
func MakeRoom(files int) {
	if _, again := os.LookupEnv(control.EnvRoom); again {
		_ = os.Unsetenv(control.EnvRoom)
		return
	}
	if files <= leastTable {
		return
	}
	if size, path := tableSize(), ownPath(); size > 0 && size < files && path != "" && !mayHoldLock(size) {
		onDoomedThread(func() { execWithRoom(path, files) })
	}
}

// onDoomedThread calls f on a thread that ends afterwards.
func onDoomedThread(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if runtime.LockOSThread(); unix.Gettid() != os.Getpid() {
			f()
			return
		}
		defer runtime.UnlockOSThread() // the first never ends, so it is only kept busy
		onDoomedThread(f)
	}()
	<-done
}

// ownPath returns this program's, if that is still there. Started as Self, it would be called exe.
func ownPath() string {
	path, _ := os.Executable()
	there, err := os.Stat(path)
	if running, selfErr := os.Stat(Self); err != nil || selfErr != nil || !os.SameFile(there, running) {
		return ""
	}
	return path
}

// leastTable is the size of every table to begin with.
const leastTable = 64

// tableSize returns 0 if the kernel does not tell.
func tableSize() (size int) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := bytes.Cut(status, []byte("\nFDSize:"))
	_, _ = fmt.Sscan(string(rest), &size)
	return size
}

// mayHoldLock reports whether a file has been inherited besides the standard ones. A wrapper's
// fcntl lock on it would end with the old table.
func mayHoldLock(size int) bool {
	for fd := 3; fd < size; fd++ {
		var stat unix.Stat_t
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 &&
			unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			return true
		}
	}
	return false
}

func execWithRoom(path string, files int) {
	var limit unix.Rlimit
	// This closes nothing. Containers allow it where they refuse unshare.
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || unix.CloseRange(math.MaxInt32, math.MaxInt32, unix.CLOSE_RANGE_UNSHARE) != nil {
		return
	}
	if _, err := unix.FcntlInt(uintptr(syscall.Stderr), unix.F_DUPFD_CLOEXEC, files-1); err != nil {
		return
	}
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(deathSignal), 0, 0, 0)
	_ = syscall.Exec(path, os.Args, append(os.Environ(), control.EnvRoom+"=1"))
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) // Exec has undone Go's raising of it
}

package engine

import "golang.org/x/sys/unix"

// Yield gives the core to another thread that wants it, and keeps Go's processor.
func Yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

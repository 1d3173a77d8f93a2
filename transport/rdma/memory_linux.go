package rdma

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func mapMemory(n int) ([]byte, error) {
	return unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}

func unmapMemory(b []byte) {
	_ = unix.Munmap(b) // fails only for what mapMemory did not return
}

func memlockLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return unlimited
	}
	return int(min(limit.Cur, unlimited))
}

// noHostPage reports whether the kernel is sure to have no ordinary page at addr.
func noHostPage(addr uint64) bool {
	_, err := unix.ProcessVMReadv(os.Getpid(), []unix.Iovec{{Base: new(byte), Len: 1}}, []unix.RemoteIovec{{Base: uintptr(addr), Len: 1}}, 0)
	return errors.Is(err, unix.EFAULT)
}

// yieldCore lets another process have this core.
func yieldCore() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

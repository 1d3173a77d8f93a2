package pmi

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Inherit takes over the launcher's socket, and keeps it from child processes.
func Inherit(fd int) (net.Conn, error) {
	// A wrapper that closed the socket leaves the number to one of our own files.
	// Those are closed on exec, which an inherited one cannot be.
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	var stat unix.Stat_t
	if err != nil || flags&unix.FD_CLOEXEC != 0 || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, fmt.Errorf("PMI_FD=%d is not an inherited socket; whatever stands between the launcher and the program "+
			"(sudo, a container runtime) must keep it open, and only one process of each rank can join, once", fd)
	}
	file := os.NewFile(uintptr(fd), "PMI_FD")
	defer func() { _ = file.Close() }()
	return net.FileConn(file)
}

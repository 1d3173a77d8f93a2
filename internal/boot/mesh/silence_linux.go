package mesh

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitSilence applies silenceLimit also while data waits to be acknowledged,
// when the kernel sends no probes. Without it, that case takes a quarter of an hour.
func limitSilence(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silenceLimit.Milliseconds()))
		})
	}
}

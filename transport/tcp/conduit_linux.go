package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
)

var _ contract.Borrower = (*Link)(nil)

// Borrows implements [contract.Borrower]. Over loopback the receiver then copies straight from
// the sender's pages. Over a network the sender would wait for the wire, where a copy lets it go on.
func (l *Link) Borrows(peer, n int, terms contract.Terms) bool {
	c := l.routes[peer].conn
	return n >= leastLoan[terms] && c != nil && c.remote.Addr().IsLoopback() && !l.conduit.refused
}

// conduit is a pipe, through which the kernel takes pages for a socket without copying them.
// It is made on first use, and serves one connection at a time. The others copy meanwhile.
type conduit struct {
	ends    []int // to read and to write
	refused bool  // by the kernel or a sandbox

	holder *conn // whose next bytes are in the pipe, or nil
	held   int
}

// load makes sure that the pipe holds the start of b, which c is to send next, or reports false.
func (p *conduit) load(c *conn, b []byte) bool {
	if p.holder != nil {
		return p.holder == c
	}
	if p.refused || p.ends == nil && !p.open() {
		return false
	}
	pages := unix.Iovec{Base: &b[0]}
	pages.SetLen(len(b))
	n, _, errno := unix.RawSyscall6(unix.SYS_VMSPLICE, uintptr(p.ends[1]), uintptr(unsafe.Pointer(&pages)), 1, unix.SPLICE_F_NONBLOCK, 0, 0)
	if errno != 0 {
		p.refused = forbids(errno) // or else it is memory that the kernel cannot pin
		return false
	}
	p.holder, p.held = c, int(n)
	return true
}

func forbids(errno unix.Errno) bool {
	return errno == unix.ENOSYS || errno == unix.EPERM || errno == unix.EACCES || errno == unix.EINVAL
}

func (p *conduit) open() bool {
	ends := make([]int, 2)
	if p.refused = unix.Pipe2(ends, unix.O_CLOEXEC|unix.O_NONBLOCK) != nil; p.refused {
		return false
	}
	p.ends = ends
	if _, err := unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, conduitSize); err != nil {
		p.refuse() // a short pipe takes more calls than it saves
	}
	return !p.refused
}

// pour offers the holder's socket what is in the pipe. A closed socket raises SIGPIPE, which
// Go ignores for any descriptor but the standard output and error.
func (p *conduit) pour() (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(p.ends[0]), 0, uintptr(p.holder.fd), 0, uintptr(p.held), unix.SPLICE_F_NONBLOCK)
	switch {
	case forbids(errno):
		p.refuse()
		return 0, 0
	case errno != 0:
		return 0, errno
	}
	if p.held -= int(n); p.held == 0 {
		p.holder = nil
	}
	return int(n), 0
}

func (p *conduit) refuse() {
	p.close()
	p.refused = true
}

// abandon drops what the pipe holds for a connection that has ended.
func (p *conduit) abandon(c *conn) {
	if p.holder == c {
		p.close()
	}
}

func (p *conduit) close() {
	for _, fd := range p.ends {
		_ = unix.Close(fd)
	}
	p.ends, p.holder = nil, nil
}

package bare

import (
	"context"
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/vec"
)

// connect joins every pair of ranks over loopback, one after the other.
func (j *Job) connect(ctx context.Context, world *comm.Comm) error {
	j.sockets = make([]int, j.size)
	for other := range j.size {
		if other == j.rank {
			continue
		}
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		at := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}
		if other > j.rank {
			fd, err = answer(ctx, world, other, fd, at)
		} else if at.Port, _, err = comm.RecvValue[int](ctx, world, other, 0); err == nil {
			err = retry(func() error { return unix.Connect(fd, at) })
		}
		if err != nil {
			return err
		}
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // as gorun does
		if j.sockets[other] = fd; unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) != nil {
			return errors.New("cannot set TCP_NODELAY")
		}
		if err := unix.SetNonblock(fd, true); err != nil { // for splice
			return err
		}
	}
	return j.openPipe(ctx, world)
}

// answer listens on a socket, tells a rank the port, and returns the connection that it makes.
func answer(ctx context.Context, world *comm.Comm, rank, listener int, at *unix.SockaddrInet4) (fd int, err error) {
	defer func() { _ = unix.Close(listener) }()
	if err := errors.Join(unix.Bind(listener, at), unix.Listen(listener, 1)); err != nil {
		return -1, err
	}
	name, err := unix.Getsockname(listener)
	if bound, ok := name.(*unix.SockaddrInet4); ok {
		err = comm.SendValue(ctx, world, bound.Port, rank, 0)
	}
	if err == nil {
		err = retry(func() (err error) { fd, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC); return err })
	}
	return fd, err
}

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// overTCP has ways only for the calls that are measured there.
func (j *Job) overTCP(c Call) []Way {
	switch share := c.Bytes / j.size; {
	case c.Op == "pingpong":
		other, dst, src := 1-j.rank, j.dst[:c.Bytes], j.src[:c.Bytes]
		return []Way{func() error {
			if j.rank == 0 {
				return errors.Join(j.swap(nil, other, src, other), j.swap(dst, other, nil, other))
			}
			return errors.Join(j.swap(dst, other, nil, other), j.swap(nil, other, src, other))
		}}
	case c.Op == "allreduce" && c.Bytes%(j.size*elementSize) == 0:
		room := make([]byte, c.Bytes)
		ways := []Way{
			func() error { return j.allreduceOverTCP(room, share, 0, j.swap) },
			func() error { return j.allreduceOverTCP(j.dst, share, 0, j.swap) },
			func() error { return j.allreduceOverTCP(j.dst, share, 1, j.swap) },
		}
		if j.pipe != nil {
			ways = append(ways, func() error { return j.allreduceOverTCP(j.dst, share, 1, j.lend) })
		}
		return ways
	}
	return nil
}

// allreduceOverTCP has each rank sum a share, in rank order. Each other's comes by swapShares, and
// lands in room, shift places after its rank's.
func (j *Job) allreduceOverTCP(room []byte, share, shift int, swapShares func(dst []byte, from int, src []byte, to int) error) error {
	part := func(b []byte, rank int) []byte { return b[rank%j.size*share:][:share] }
	for i := 1; i < j.size; i++ {
		from, to := (j.rank+j.size-i)%j.size, (j.rank+i)%j.size
		if err := swapShares(part(room, from+shift), from, part(j.src, to), to); err != nil {
			return err
		}
	}
	for rank := range j.size {
		j.srcs = append(j.srcs, part(room, rank+shift))
	}
	j.srcs[j.rank], j.dsts = part(j.src, j.rank), append(j.dsts, part(j.dst, j.rank))
	j.sum(vec.Cached)
	for i := 1; i < j.size; i++ {
		from, to := (j.rank+j.size-i)%j.size, (j.rank+i)%j.size
		if err := j.swap(part(j.dst, from), from, part(j.dst, j.rank), to); err != nil {
			return err
		}
	}
	return nil
}

// swap receives dst from one rank while it sends src to another.
func (j *Job) swap(dst []byte, from int, src []byte, to int) (err error) {
	for err == nil && len(dst)+len(src) > 0 {
		if src, err = step(unix.SYS_SENDTO, j.sockets[to], src); err == nil {
			dst, err = step(unix.SYS_RECVFROM, j.sockets[from], dst)
		}
		if j.crowded {
			yield()
		}
	}
	return err
}

// step sends or receives what it can of b, and returns the rest.
func step(call uintptr, fd int, b []byte) ([]byte, error) {
	if len(b) == 0 {
		return nil, nil
	}
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return b, nil
	case errno != 0:
		return b, errno
	case n == 0:
		return b, io.ErrUnexpectedEOF
	}
	return b[n:], nil
}

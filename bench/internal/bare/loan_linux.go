package bare

import (
	"context"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/comm"
)

const pipeSize = 1 << 20

// openPipe sets j.pipe, if every rank can lend pages through one.
func (j *Job) openPipe(ctx context.Context, world *comm.Comm) error {
	ends, refused := make([]int, 2), 0
	if err := unix.Pipe2(ends, unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return err
	}
	_, short := unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, pipeSize)
	_, unlent := vmsplice(ends[1], j.room[:1])
	if _, unread := unix.Read(ends[0], j.room[1:2]); errors.Join(short, unlent, unread) != nil {
		refused = 1
	}
	refused, err := comm.AllreduceOne(ctx, world, refused, comm.Max)
	if refused == 0 {
		j.pipe = ends
	}
	return err
}

// lend is swap with no copy at the sender, whose src must stay as it is until the other has it.
func (j *Job) lend(dst []byte, from int, src []byte, to int) (err error) {
	for held := 0; err == nil && len(dst)+len(src)+held > 0; {
		if held == 0 && len(src) > 0 {
			if held, err = vmsplice(j.pipe[1], src); err != nil {
				return err
			}
			src = src[held:]
		}
		if held > 0 {
			n, _, errno := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(j.pipe[0]), 0, uintptr(j.sockets[to]), 0, uintptr(held), unix.SPLICE_F_NONBLOCK)
			if errno == 0 {
				held -= int(n)
			} else if errno != unix.EAGAIN && errno != unix.EINTR {
				return errno
			}
		}
		if dst, err = step(unix.SYS_RECVFROM, j.sockets[from], dst); j.crowded {
			yield()
		}
	}
	return err
}

// vmsplice puts the pages of b in an empty pipe, as far as they fit.
func vmsplice(pipe int, b []byte) (int, error) {
	pages := unix.Iovec{Base: &b[0]}
	pages.SetLen(len(b))
	n, _, errno := unix.RawSyscall6(unix.SYS_VMSPLICE, uintptr(pipe), uintptr(unsafe.Pointer(&pages)), 1, unix.SPLICE_F_NONBLOCK, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

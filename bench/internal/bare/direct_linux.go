package bare

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/vec"
)

// pull has the kernel fill b from a rank's src, and push copy b to its dst.
func (j *Job) pull(b []byte, rank, at int) error {
	return cross(unix.SYS_PROCESS_VM_READV, b, j.cards[rank].pid, j.cards[rank].src+uintptr(at))
}

func (j *Job) push(b []byte, rank, at int) error {
	return cross(unix.SYS_PROCESS_VM_WRITEV, b, j.cards[rank].pid, j.cards[rank].dst+uintptr(at))
}

func cross(call uintptr, b []byte, pid, address uintptr) error {
	here, there := unix.Iovec{Base: &b[0]}, unix.RemoteIovec{Base: address, Len: len(b)}
	here.SetLen(len(b))
	n, _, errno := unix.RawSyscall6(call, pid, uintptr(unsafe.Pointer(&here)), 1, uintptr(unsafe.Pointer(&there)), 1, 0)
	switch {
	case errno != 0:
		return errno
	case int(n) < len(b):
		return io.ErrShortWrite
	}
	return nil
}

// byKernel has each rank copy what it needs out of the other processes, between two meetings.
func (j *Job) byKernel(f *flow) error {
	j.meet(0)
	defer j.meet(0)
	if f.folds {
		return j.foldByKernel(f)
	}
	for i := 0; i < j.size && f.receives(j.rank); i++ {
		from := (j.rank + i) % j.size
		switch dst := j.dst[f.dstAt(from):][:f.unit]; {
		case !f.sends(from):
		case from == j.rank:
			f.deliver(dst, j.src[f.srcAt(from):][:f.unit])
		default:
			if err := j.pull(dst, from, f.srcAt(j.rank)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Job) foldByKernel(f *flow) error {
	for lo := 0; lo < f.unit && (f.spreads || f.receives(j.rank)); lo += longestPiece {
		n, at := min(longestPiece, f.unit-lo), f.dstAt(j.rank)+lo
		for from := range j.size {
			j.srcs = append(j.srcs, j.room[from*n:][:n])
		}
		result := j.srcs[j.rank]
		if j.srcs[j.rank] = j.src[f.srcAt(j.rank)+lo:][:n]; f.receives(j.rank) {
			result = j.dst[at:][:n]
		}
		for i := 1; i < j.size; i++ {
			from := (j.rank + i) % j.size
			if err := j.pull(j.srcs[from], from, f.srcAt(j.rank)+lo); err != nil {
				return err
			}
		}
		if j.dsts = append(j.dsts, result); f.spreads {
			j.sum(min(f.access, vec.Ahead))
		} else {
			j.sum(f.access)
		}
		for i := 1; i < j.size && f.spreads; i++ {
			if to := (j.rank + i) % j.size; f.receives(to) {
				if err := j.push(result, to, at); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// byHalves has each of two ranks copy half of the root's buffer to the other's.
func (j *Job) byHalves(f *flow, mapped bool) error {
	j.meet(0)
	defer j.meet(0)
	lo, hi := 0, f.unit/2
	if j.rank == f.root {
		lo, hi = hi, f.unit
	}
	switch {
	case mapped:
		f.deliver(j.mapped[1-f.root].Dst[lo:hi], j.mapped[f.root].Src[lo:hi])
		return nil
	case j.rank == f.root:
		return j.push(j.src[lo:hi], 1-j.rank, lo)
	}
	return j.pull(j.dst[lo:hi], f.root, lo)
}

// inPlace works on buffers that all have mapped, between two meetings.
func (j *Job) inPlace(f *flow) error {
	j.meet(0)
	defer j.meet(0)
	if !f.spreads && !f.receives(j.rank) {
		return nil
	}
	for rank, buffers := range j.mapped {
		src := buffers.Src[f.srcAt(j.rank):][:f.unit]
		switch {
		case f.folds:
			if j.srcs = append(j.srcs, src); f.receives(rank) && (f.spreads || rank == j.rank) {
				j.dsts = append(j.dsts, buffers.Dst[f.dstAt(j.rank):][:f.unit])
			}
		case f.sends(rank):
			f.deliver(j.mapped[j.rank].Dst[f.dstAt(rank):], src)
		}
	}
	if f.folds {
		j.sum(f.access)
	}
	return nil
}

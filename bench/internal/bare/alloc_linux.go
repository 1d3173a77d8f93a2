package bare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/comm"
)

// The loops on mapped memory use the very buffers that gorun's do. Where buffers just fill a
// cache, the pages that they happen to get change a call's time by a quarter or more.

// mapAll maps every rank's buffers from comm.Alloc, which all lie in one file.
func (j *Job) mapAll(ctx context.Context, world *comm.Comm, own Buffers) error {
	dsts, err := j.mapEach(ctx, world, own.Dst)
	if err != nil {
		return err
	}
	srcs, err := j.mapEach(ctx, world, own.Src)
	if err != nil {
		return err
	}
	for rank := range j.size {
		j.mapped = append(j.mapped, Buffers{dsts[rank], srcs[rank]})
	}
	return nil
}

// mapEach returns each rank's like of own.
func (j *Job) mapEach(ctx context.Context, world *comm.Comm, own []byte) ([][]byte, error) {
	inode, offset, err := backing(own)
	if err != nil {
		return nil, err
	}
	fd, err := descriptorOf(inode)
	if err != nil {
		return nil, err
	}
	offsets, all := make([]int64, j.size), make([][]byte, j.size)
	if err := comm.Allgather(ctx, world, offsets, []int64{offset}); err != nil {
		return nil, err
	}
	for rank, offset := range offsets {
		if rank == j.rank {
			all[rank] = own
		} else if all[rank], err = unix.Mmap(fd, offset, len(own), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// backing returns the file that b is mapped from, and where in it b starts.
func backing(b []byte) (inode uint64, offset int64, err error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return 0, 0, err
	}
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var access, device string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &access, &offset, &device, &inode); err != nil {
			return 0, 0, fmt.Errorf("reading the mapping %q: %w", line, err)
		}
		if at := address(b); start <= at && at < end && inode != 0 {
			return inode, offset + int64(at-start), nil
		}
	}
	return 0, 0, errors.New("the buffer is not mapped from a file")
}

// descriptorOf returns one that this process has open on a memfd.
func descriptorOf(inode uint64) (int, error) {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0, err
	}
	for _, entry := range open {
		var stat unix.Stat_t
		target, _ := os.Readlink("/proc/self/fd/" + entry.Name()) // the listing's own has been closed
		fd, err := strconv.Atoi(entry.Name())
		if err == nil && strings.HasPrefix(target, "/memfd:") && unix.Fstat(fd, &stat) == nil && stat.Ino == inode {
			return fd, nil
		}
	}
	return 0, errors.New("the buffer's file is not open")
}

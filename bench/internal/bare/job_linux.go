package bare

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/control"
)

// Job is one rank's means to reach the others.
type Job struct {
	rank, size int
	dst, src   []byte
	cards      []card
	reaches    bool      // the kernel copies between the processes
	sockets    []int     // by rank, if the job runs over TCP
	pipe       []int     // its ends, if the kernel takes pages for a socket
	mapped     []Buffers // by rank
	room       []byte    // private
	dsts, srcs [][]byte
	meeting
}

// card says where a rank's ordinary buffers are.
type card struct{ pid, dst, src uintptr }

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Join sets up the ranks of world, which share a host and keep what it takes until they end.
// Each has ordinary buffers, and whole slices from comm.Alloc. Either may be empty on all.
func Join(ctx context.Context, world *comm.Comm, ordinary, alloc Buffers) (*Job, error) {
	dst, src := ordinary.Dst, ordinary.Src
	j := &Job{rank: world.Rank(), size: world.Size(), dst: dst, src: src, cards: make([]card, world.Size())}
	j.room = make([]byte, j.size*longestPiece)
	cores, err := strconv.Atoi(os.Getenv(control.EnvCores))
	j.crowded = err != nil || j.size > cores
	if err := comm.Allgather(ctx, world, j.cards, []card{{uintptr(os.Getpid()), address(dst), address(src)}}); err != nil {
		return nil, err
	}
	if world.Transport((j.rank+1)%j.size) == "tcp" {
		return j, j.connect(ctx, world)
	}
	memory, err := j.share(ctx, world, j.size*seatSize)
	if err == nil && len(alloc.Src) > 0 {
		err = j.mapAll(ctx, world, alloc)
	}
	if err != nil {
		return nil, fmt.Errorf("sharing memory: %w", err)
	}
	for rank := range j.size {
		j.seats = append(j.seats, (*seat)(unsafe.Pointer(&memory[rank*seatSize])))
	}
	j.self = j.rank
	refused := 0
	if next := (j.rank + 1) % j.size; len(src) == 0 || j.pull(j.room[:1], next, 0) != nil {
		refused = 1
	}
	refused, err = comm.AllreduceOne(ctx, world, refused, comm.Max)
	j.reaches = refused == 0
	return j, err
}

// share maps n bytes that rank 0 makes.
func (j *Job) share(ctx context.Context, world *comm.Comm, n int) ([]byte, error) {
	fd, err := unix.MemfdCreate("bare", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Ftruncate(fd, int64(n)); err != nil {
		return nil, err
	}
	first := []int{fd}
	if err := comm.Bcast(ctx, world, first, 0); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", j.cards[0].pid, first[0]), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if err := comm.Barrier(ctx, world); err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

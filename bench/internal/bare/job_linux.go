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
	reaches    bool  // the kernel copies between the processes
	sockets    []int // by rank, if the job runs over TCP
	mapped     []struct{ dst, src []byte }
	room       []byte // private
	dsts, srcs [][]byte
	meeting
}

// card says where a rank's ordinary buffers are.
type card struct{ pid, dst, src uintptr }

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Join sets up the ranks of world, which share a host and keep what it takes until they end.
// dst and src are this rank's ordinary buffers, and mapped is the length of the others.
func Join(ctx context.Context, world *comm.Comm, dst, src []byte, mapped int) (*Job, error) {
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
	mapped = (mapped + pageSize - 1) &^ (pageSize - 1)
	each := seatSize + 2*mapped
	memory, err := j.share(ctx, world, j.size*each)
	if err != nil {
		return nil, fmt.Errorf("sharing memory: %w", err)
	}
	for rank := range j.size {
		own := memory[rank*each:][:each]
		j.seats = append(j.seats, (*seat)(unsafe.Pointer(&own[0])))
		j.mapped = append(j.mapped, struct{ dst, src []byte }{own[seatSize:][:mapped], own[seatSize+mapped:]})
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

// Mapped returns this rank's buffers that all have mapped.
func (j *Job) Mapped() (dst, src []byte) {
	if j.mapped == nil {
		return nil, nil
	}
	return j.mapped[j.rank].dst, j.mapped[j.rank].src
}

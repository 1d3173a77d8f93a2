package rdma_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/needs"
	"github.com/gorun/gorun/internal/verbs/standin"
)

// With this variable, the test binary is a rank that runs one of programs.
const programVariable = "GORUN_TEST_RDMA_PROGRAM"

var programs = map[string]func(ctx context.Context, world *comm.Comm, argument string) error{
	"exchange": exchange,
	"kill":     kill,
}

func TestMain(m *testing.M) {
	name, argument, _ := strings.Cut(os.Getenv(programVariable), " ")
	if name == "" {
		os.Exit(m.Run())
	}
	comm.Main(func(ctx context.Context, world *comm.Comm) error { return programs[name](ctx, world, argument) })
}

func pattern(rank, n int) []byte {
	unit := make([]byte, 251)
	for i := range unit {
		unit[i] = byte(i + rank + n)
	}
	return bytes.Repeat(unit, n/len(unit)+1)[:n]
}

// swap sends n bytes to one rank and checks n from another.
func swap(ctx context.Context, world *comm.Comm, from, to, n int) error {
	got := make([]byte, n)
	if _, err := comm.Sendrecv(ctx, world, got, from, pattern(world.Rank(), n), to, 0); err != nil {
		return err
	}
	if !bytes.Equal(got, pattern(from, n)) {
		return fmt.Errorf("%d bytes from rank %d are wrong", n, from)
	}
	return nil
}

// exchange passes messages of every kind round a ring, the last too long for 8 MiB of
// locked memory, and runs collectives that share and reduce fragments.
func exchange(ctx context.Context, world *comm.Comm, transport string) error {
	rank, size := world.Rank(), world.Size()
	for peer := range size {
		if got := world.Transport(peer); peer != rank && got != transport {
			return fmt.Errorf("the transport to rank %d is %q, want %q", peer, got, transport)
		}
	}
	for _, n := range []int{0, 8, 5000, 30000, 1 << 20, 12 << 20} {
		if err := swap(ctx, world, (rank+size-1)%size, (rank+1)%size, n); err != nil {
			return err
		}
	}
	buf := pattern(rank, 20000)
	if err := comm.Bcast(ctx, world, buf, 1); err != nil || !bytes.Equal(buf, pattern(1, len(buf))) {
		return errors.Join(errors.New("the broadcast is wrong"), err)
	}
	sums := slices.Repeat([]int32{int32(rank)}, 1<<18)
	err := comm.Allreduce(ctx, world, sums, sums, comm.Sum)
	if want := int32(size * (size - 1) / 2); err != nil || slices.Min(sums) != want || slices.Max(sums) != want {
		return errors.Join(errors.New("the sum is wrong"), err)
	}
	fmt.Println("exchanged over", transport)
	return comm.Barrier(ctx, world)
}

// kill has rank 1 killed while it swaps messages with rank 0, who then goes on with
// rank 2.
func kill(ctx context.Context, world *comm.Comm, length string) error {
	n, err := strconv.Atoi(length)
	if err != nil {
		return err
	}
	rank := world.Rank()
	if got := world.Transport((rank + 1) % 3); got != "rdma" {
		return fmt.Errorf("the transport is %q", got)
	}
	if rank != 2 {
		for round := 0; err == nil; round++ {
			if rank == 1 && round == 1 {
				time.AfterFunc(5*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
			}
			err = swap(ctx, world, 1-rank, 1-rank, n)
		}
		if blame, ok := errors.AsType[*comm.RankError](err); !ok || blame.Rank != 1 || !errors.Is(err, comm.ErrRankGone) {
			return fmt.Errorf("want rank 1 gone, and got: %w", err)
		}
	}
	if err := swap(ctx, world, 2-rank, 2-rank, n); err != nil {
		return err
	}
	fmt.Println("survived")
	return nil
}

// launcher builds gorun, unless GORUN_TEST_LAUNCHER names one for a machine without Go.
func launcher(t *testing.T) string {
	if gorun := os.Getenv("GORUN_TEST_LAUNCHER"); gorun != "" {
		return gorun
	}
	gorun := filepath.Join(t.TempDir(), "gorun")
	if err := needs.Build("-o", gorun, "../../cmd/gorun"); err != nil {
		t.Fatal(err)
	}
	return gorun
}

func TestJobs(t *testing.T) {
	gorun := launcher(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	const noCard = "GORUN_VERBS_PORT=absent0"
	for _, test := range []struct {
		name, transports, program, variable string
		simulated                           bool // even where there is a card
		status                              int
		want                                string
		times                               int // at least
	}{
		{"Exchange", "rdma", "exchange rdma", "", false, 0, "exchanged over rdma", 3},
		{"RoCE", "rdma,tcp", "exchange rdma", "GORUN_STANDIN_CARDS=roce", true, 0, "exchanged over rdma", 3},
		{"KillWhileReading", "rdma", "kill 2000000", "", false, 128 + 9, "survived", 2},
		{"KillWhilePipelining", "rdma", "kill 12000000", "", false, 128 + 9, "survived", 2},
		{"FailedCompletion", "rdma", "exchange rdma", "GORUN_STANDIN_FAULT=read:1:10", true, 1, "an RDMA read failed: remote access error", 1},
		{"FallBack", "rdma,tcp", "exchange tcp", noCard, false, 0, "exchanged over tcp", 3},
		{"NoCard", "rdma", "exchange rdma", "GORUN_STANDIN_CARDS=down", true, 1, "no usable verbs card: down0: port 1 is not active", 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			flags := []string{"-n", "3", "--timeout", "90s"}
			if strings.HasPrefix(test.program, "kill") {
				flags = append(flags, "--keep-going")
			}
			job := exec.Command(gorun, append(flags, self)...)
			job.Env = append(os.Environ(), "GORUN_TRANSPORTS="+test.transports, programVariable+"="+test.program)
			if test.simulated || !standin.OnDevice() {
				job.Env = append(append(job.Env, "GORUN_VERBS_PORT=", "GORUN_VERBS_GID="), standin.NewFabric(t).Env()...)
			}
			if test.variable != "" {
				job.Env = append(job.Env, test.variable)
			}
			output, err := job.CombinedOutput()
			if job.ProcessState.ExitCode() != test.status || strings.Count(string(output), test.want) < test.times {
				t.Errorf("want status %d and %d of %q; got %v and:\n%s", test.status, test.times, test.want, err, output)
			}
		})
	}
}

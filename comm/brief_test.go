package comm_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/testjob/settings"
)

// tinyCall is a collective of a few words.
type tinyCall struct {
	verb, n, root, seed int
	op                  comm.Op
}

const tinyVerbs = 7

// makeTiny makes the call on elements of T, and checks its result.
func makeTiny[T int32 | float32](ctx context.Context, c *comm.Comm, call tinyCall) error {
	ranks, self, n := c.Size(), c.Rank(), call.n
	input := func(rank, from, n int) (s []T) {
		for i := range n {
			s = append(s, T((call.seed+rank*7+(from+i)*3)%23))
		}
		return s
	}
	var gathered, exchanged []T
	folded := input(0, 0, n)
	for rank := range ranks {
		gathered, exchanged = append(gathered, input(rank, 0, n)...), append(exchanged, input(rank, self*n, n)...)
		for i, x := range input(rank, 0, n*min(rank, 1)) {
			folded[i] = map[comm.Op]T{comm.Sum: folded[i] + x, comm.Max: max(folded[i], x)}[call.op]
		}
	}
	src, got, want, err := input(self, 0, n), make([]T, n), folded, error(nil)
	switch call.verb {
	case 0:
		return comm.Barrier(ctx, c)
	case 1:
		got, want, err = src, input(call.root, 0, n), comm.Bcast(ctx, c, src, call.root)
	case 2:
		if err = comm.Reduce(ctx, c, got, src, call.op, call.root); self != call.root {
			want = make([]T, n)
		}
	case 3:
		got, err = src, comm.Allreduce(ctx, c, src, src, call.op)
	case 4:
		got, want = got[:1], want[:1]
		got[0], err = comm.AllreduceOne(ctx, c, src[0], call.op)
	case 5:
		got, want = make([]T, ranks*n), gathered
		err = comm.Allgather(ctx, c, got, src)
	case 6:
		got, want = make([]T, ranks*n), exchanged
		err = comm.Alltoall(ctx, c, got, input(self, 0, ranks*n))
	}
	if err == nil {
		same("the result", got, want)
	}
	return err
}

// The last rank to come to a tiny collective takes a short cut, while the others wait or sleep.
func TestTheShortCutOfTinyCollectivesKeepsThePromises(t *testing.T) {
	for _, name := range []string{"heap", "shm"} {
		for ranks := 2; ranks <= 3; ranks++ {
			s := settings.Named(t, name)
			s.Run(t, s.Plan(t, ranks), func(ctx context.Context, c *comm.Comm) error {
				script := rand.New(rand.NewPCG(11, uint64(ranks)))
				for step := range 2000 {
					call := tinyCall{script.IntN(tinyVerbs), 1 + script.IntN(10), script.IntN(ranks), step, []comm.Op{comm.Sum, comm.Max}[step%2]}
					odd, other, mine := call, makeTiny[float32], script.IntN(ranks) == c.Rank()
					switch change := script.IntN(16); {
					case change == 0:
						odd.verb = (call.verb + 2) % tinyVerbs
					case change == 1 && call.verb != 0 && call.verb != 4:
						odd.n++
					case change == 2 && slices.Contains([]int{1, 2}, call.verb):
						odd.root = (call.root + 1) % ranks
					case change == 3 && slices.Contains([]int{2, 3, 4}, call.verb):
						odd.op = []comm.Op{comm.Max, comm.Sum}[step%2]
					case change == 4 && call.verb != 0:
						odd.seed, other = -1, makeTiny[int32]
					case mine && step%50 == 0:
						time.Sleep(3 * time.Millisecond)
					}
					if odd != call && mine {
						fails(other(ctx, c, odd), comm.ErrMismatch)
					} else if odd != call {
						fails(makeTiny[float32](ctx, c, call), comm.ErrMismatch)
					}
					ok(makeTiny[float32](ctx, c, call))
				}
				return nil
			})
		}
	}
}

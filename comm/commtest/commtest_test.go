package commtest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/comm/commtest"
)

// recorder is a test that only notes its failures.
type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...) }

func TestOneFailureEndsTheJobAndIsTheOnlyOneTold(t *testing.T) {
	for want, fail := range map[string]func(*comm.Comm) error{
		"rank 2 failed: no luck":                           func(*comm.Comm) error { return errors.New("no luck") },
		"rank 2 failed: panic: no luck":                    func(*comm.Comm) error { panic("no luck") },
		"rank 2 failed: it aborted with status 7: no luck": func(c *comm.Comm) error { c.Abort(7, errors.New("no luck")); return nil },
	} {
		r := &recorder{TB: t}
		commtest.Run(r, 4, func(ctx context.Context, world *comm.Comm) error {
			if world.Rank() == 2 {
				return fail(world)
			}
			_, err := comm.Recv(ctx, world, []int{}, (world.Rank()+1)%2, 0) // never sent
			return err
		})
		if len(r.failures) != 1 || !strings.HasPrefix(r.failures[0], want) {
			t.Errorf("got %q, want only %q", r.failures, want)
		}
	}
}

func TestNoRanks(t *testing.T) {
	r := &recorder{TB: t}
	commtest.Run(r, 0, comm.Barrier)
	if len(r.failures) != 1 || !strings.Contains(r.failures[0], "at least 1 rank") {
		t.Errorf("got %q", r.failures)
	}
}

func TestEveryRankRunsOnOneHost(t *testing.T) {
	seen := make([]int, 40)
	commtest.Run(t, len(seen), func(ctx context.Context, world *comm.Comm) (err error) {
		seen[world.LocalRank()], err = comm.AllreduceOne(ctx, world, 1, comm.Sum)
		return err
	})
	for rank, sum := range seen {
		if sum != len(seen) {
			t.Errorf("rank %d counted %d ranks", rank, sum)
		}
	}
}

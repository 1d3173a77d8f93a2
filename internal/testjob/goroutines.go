// Package testjob runs jobs for tests.
package testjob

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/fabric"
)

// Body is what each rank runs.
type Body = func(ctx context.Context, world *comm.Comm) error

// Run runs the ranks of plan as goroutines, and fails t if any of them fails.
func Run(t testing.TB, plan fabric.Plan, body Body) {
	t.Helper()
	RunAltered(t, plan, func([]*fabric.Fabric) {}, body)
}

// RunAltered is Run, and lets alter change the ranks' fabrics before they start.
func RunAltered(t testing.TB, plan fabric.Plan, alter func([]*fabric.Fabric), body Body) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if timed, ok := t.(interface{ Deadline() (time.Time, bool) }); ok {
		if deadline, ok := timed.Deadline(); ok {
			var stop context.CancelFunc
			ctx, stop = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/10, 5*time.Second)))
			defer stop()
		}
	}

	var failures struct {
		sync.Mutex
		all []error
	}
	fail := func(rank int, err error) {
		failures.Lock()
		defer failures.Unlock()
		// What the first failure does to the other ranks is no news, unless time ran out.
		var blame *comm.RankError
		knockOn := errors.Is(err, context.Canceled) || errors.As(err, &blame) && !errors.Is(err, comm.ErrMismatch)
		if len(failures.all) == 0 || !knockOn {
			failures.all = append(failures.all, fmt.Errorf("rank %d failed: %w", rank, err))
		}
		cancel()
	}

	fabrics, err := fabric.InProcess(ctx, plan)
	if err != nil {
		t.Fatalf("starting the ranks: %v", err)
	}
	alter(fabrics)
	var running sync.WaitGroup
	for rank, f := range fabrics {
		f.End = func(_ bool, code int, cause string) {
			fail(rank, fmt.Errorf("it aborted with status %d: %s", code, cause))
			runtime.Goexit()
		}
		running.Go(func() {
			world, err := comm.Init(fabric.With(ctx, f))
			if err != nil {
				fail(rank, err)
				return
			}
			returned := false
			defer func() {
				if value := recover(); value != nil {
					fail(rank, fmt.Errorf("panic: %v\n\n%s", value, debug.Stack()))
				} else if !returned {
					cancel() // Abort, t.Fatal or t.Skip, which have had their say
				}
				if err := world.Close(); err != nil {
					fail(rank, err)
				}
			}()
			err = body(ctx, world)
			if returned = true; err != nil {
				fail(rank, err)
			}
		})
	}
	running.Wait()
	for _, err := range failures.all {
		t.Errorf("%v", err)
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun/gorun/bench/internal/loop"
	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/comm/commtest"
)

// Each operation must pass its check, and the check must notice a call that does nothing.
func TestChecks(t *testing.T) {
	for name, op := range operations {
		if op.correct == nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			ranks := 3
			if op.pair {
				ranks = 2
			}
			commtest.Run(t, ranks, func(ctx context.Context, world *comm.Comm) error {
				w := newWorker(ctx, world)
				l := loop.Loop{Op: name, Metric: loop.Time, Bytes: 16 << 10, Rewrite: true}
				if err := w.allocate([]loop.Loop{l}); err != nil {
					return err
				}
				if value, err := w.run(l); err != nil || value < 0 {
					return errors.Join(fmt.Errorf("measured %g", value), err)
				}

				w.rewrite()
				stale := 0
				if !op.correct(w) {
					stale = 1
				}
				stale, err := comm.AllreduceOne(ctx, world, stale, comm.Sum)
				if err == nil && stale == 0 {
					return errors.New("the result for an earlier input passes the check on every rank")
				}
				return err
			})
		})
	}
}

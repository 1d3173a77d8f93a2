// Command worker runs the benchmark's loops through gorun, as bench/twin does
// through MPI. Its arguments and output are described in bench/internal/loop.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/gorun/gorun/bench/internal/loop"
	"github.com/gorun/gorun/comm"
)

func main() {
	if len(os.Args) != 2 || os.Args[1] != loop.Unjoined {
		comm.Main(run)
	} else if os.Getenv("GORUN_RANK") == "0" {
		fmt.Println("ready", os.Getenv("GORUN_SIZE"), "shm")
	}
}

func run(ctx context.Context, world *comm.Comm) error {
	args := os.Args[1:]
	w := newWorker(ctx, world)
	loops := make([]loop.Loop, len(args))
	for i, arg := range args {
		var err error
		if loops[i], err = loop.Parse(arg); err != nil {
			return err
		}
	}
	if err := w.allocate(loops); err != nil {
		return err
	}
	if err := comm.Barrier(ctx, world); err != nil {
		return err
	}
	if w.rank == 0 {
		fmt.Println("ready", w.size, world.Transport(w.size-1))
	}

	for _, l := range loops {
		value, err := w.run(l)
		if err != nil {
			return fmt.Errorf("%s: %w", l, err)
		}
		if w.rank == 0 {
			fmt.Println("result", l, value)
		}
	}
	return nil
}

var errWrongResult = errors.New("wrong result")

func (w *worker) run(l loop.Loop) (float64, error) {
	op, ok := operations[l.Op]
	if !ok || (op.pair && w.size != 2) {
		return 0, fmt.Errorf("no such operation for %d ranks", w.size)
	}
	if needsBare(l) {
		return w.limit(l, op)
	}
	return w.checked(l, op)
}

func (w *worker) checked(l loop.Loop, op operation) (float64, error) {
	w.prepare(l, op)
	value, err := w.measure()
	if err != nil {
		return 0, err
	}
	if op.correct != nil && !op.correct(w) {
		return 0, errWrongResult
	}
	return value, comm.Barrier(w.ctx, w.world) // no rank has found a wrong result
}

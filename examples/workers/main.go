// Workers counts primes. Rank 0 manages: it hands out ranges as Go values, and gives the range
// of a worker that dies to another. With no worker left, it does the work itself.
//
//	gorun -n 4 ./examples/workers
//	gorun -n 4 --keep-going ./examples/workers -kill 2
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"os"
	"slices"

	"github.com/gorun/gorun/comm"
)

var victim = flag.Int("kill", 0, "a worker that is to be killed in the middle of its first task")

// There are 9592 primes below 100,000.
const limit, primesBelowLimit, taskLength = 100_000, 9592, 2500

type task struct{ From, To int64 }

type result struct{ Primes []int64 }

func (t task) do() (r result) {
	for n := t.From; n < t.To; n++ {
		if big.NewInt(n).ProbablyPrime(0) { // certain below 2⁶⁴
			r.Primes = append(r.Primes, n)
		}
	}
	return r
}

func main() {
	flag.Parse()
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		if world.Rank() == 0 {
			return manage(ctx, world)
		}
		return work(ctx, world)
	})
}

// work does tasks until it gets nil.
func work(ctx context.Context, world *comm.Comm) error {
	for {
		t, _, err := comm.RecvValue[*task](ctx, world, 0, 0)
		if err != nil || t == nil {
			return err
		}
		if world.Rank() == *victim {
			if self, err := os.FindProcess(os.Getpid()); err == nil {
				return self.Kill()
			}
		}
		if err := comm.SendValue(ctx, world, t.do(), 0, 0); err != nil {
			return err
		}
	}
}

func manage(ctx context.Context, world *comm.Comm) error {
	var todo []task
	for from := int64(0); from < limit; from += taskLength {
		todo = append(todo, task{from, from + taskLength})
	}
	var idle []int
	for worker := 1; worker < world.Size(); worker++ {
		idle = append(idle, worker)
	}
	busy, primes := map[int]task{}, 0

	for len(todo)+len(busy) > 0 {
		var err error
		switch {
		case len(todo) > 0 && len(idle) > 0:
			busy[idle[0]] = todo[0]
			err = comm.SendValue(ctx, world, todo[0], idle[0], 0)
			todo, idle = todo[1:], idle[1:]
		case len(busy) > 0:
			var r result
			var status comm.Status
			if r, status, err = comm.RecvValue[result](ctx, world, comm.AnySource, 0); err == nil {
				delete(busy, status.Source)
				primes, idle = primes+len(r.Primes), append(idle, status.Source)
			}
		default:
			primes, todo = primes+len(todo[0].do().Primes), todo[1:]
		}

		var lost *comm.RankError
		if errors.Is(err, comm.ErrRankGone) && errors.As(err, &lost) {
			if t, working := busy[lost.Rank]; working {
				fmt.Printf("worker %d is gone, so %d to %d is handed out again\n", lost.Rank, t.From, t.To)
				todo = append(todo, t)
			}
			delete(busy, lost.Rank)
			idle = slices.DeleteFunc(idle, func(worker int) bool { return worker == lost.Rank })
		} else if err != nil {
			return err
		}
	}

	for _, worker := range idle {
		if err := comm.SendValue[*task](ctx, world, nil, worker, 0); err != nil && !errors.Is(err, comm.ErrRankGone) {
			return err
		}
	}
	if primes != primesBelowLimit {
		return fmt.Errorf("there are %d primes below %d, not %d", primesBelowLimit, limit, primes)
	}
	fmt.Printf("%d primes below %d: correct\n", primes, limit)
	return nil
}

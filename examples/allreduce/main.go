// Allreduce sums an array over all ranks, checks the result and says how long it took.
//
//	gorun -n 4 ./examples/allreduce
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/gorun/gorun/comm"
)

var (
	length = flag.Int("len", 1<<18, "the number of float32 elements")
	rounds = flag.Int("rounds", 100, "how often to sum them")
)

func main() {
	flag.Parse()
	comm.Main(run)
}

func run(ctx context.Context, world *comm.Comm) error {
	if *length < 0 || *rounds < 1 {
		return fmt.Errorf("-len is %d and -rounds is %d; they need to be at least 0 and 1", *length, *rounds)
	}
	mine, sum := make([]float32, *length), make([]float32, *length)
	for i := range mine {
		mine[i] = float32(world.Rank() + i%100)
	}

	if err := comm.Barrier(ctx, world); err != nil {
		return err
	}
	start := time.Now()
	for range *rounds {
		if err := comm.Allreduce(ctx, world, sum, mine, comm.Sum); err != nil {
			return err
		}
	}
	each := time.Since(start) / time.Duration(*rounds)

	n := world.Size()
	for i, got := range sum {
		if want := float32(n*(n-1)/2 + n*(i%100)); got != want {
			return fmt.Errorf("element %d is %v, not %v", i, got, want)
		}
	}
	if world.Rank() == 0 {
		fmt.Printf("%d ranks summed %d float32 over %s in %v a call: correct\n", n, *length, world.Transport(n-1), each)
	}
	return nil
}

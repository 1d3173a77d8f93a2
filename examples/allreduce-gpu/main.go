// Allreduce-gpu sums an array over all ranks, in GPU memory, checks the sum, and
// prints the driver, the devices and the bandwidth.
//
//	gorun -n 4 ./examples/allreduce-gpu [-count ELEMENTS] [-calls N]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/device"
)

// stripes is how many runs of equal values an array has.
const stripes = 61

func main() {
	count := flag.Int("count", 16<<20, "float32 `elements` on each rank")
	calls := flag.Int("calls", 20, "how many calls to time")
	flag.Parse()
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		if *count < 1 || *calls < 1 || flag.NArg() > 0 {
			return errors.New("usage: allreduce-gpu [-count ELEMENTS] [-calls N], both at least 1")
		}
		return run(ctx, world, *count, *calls)
	})
}

func run(ctx context.Context, world *comm.Comm, count, calls int) error {
	gpu, err := device.Pick(world.LocalRank())
	if err != nil {
		return err
	}
	fmt.Printf("rank %d: driver %s, device %d, %s\n", world.Rank(), gpu.Driver(), gpu.Index(), gpu.Name())

	mine, err := device.Alloc[float32](gpu, count)
	if err != nil {
		return err
	}
	sum, err := device.Alloc[float32](gpu, count)
	if err != nil {
		return err
	}
	for s := range stripes {
		if err := mine.Slice(count*s/stripes, count*(s+1)/stripes).Fill(float32(s + world.Rank())); err != nil {
			return err
		}
	}

	// The first call compiles the kernel and maps the peers' memory.
	var began time.Time
	for call := range calls + 1 {
		if call == 1 {
			began = time.Now()
		}
		if err := comm.AllreduceDevice(ctx, world, sum, mine, comm.Sum); err != nil {
			return err
		}
	}
	each := time.Since(began) / time.Duration(calls)

	// No rank goes on unless the sum is right on all.
	if err := check(sum, world.Size()); err != nil {
		return err
	}
	if err := comm.Barrier(ctx, world); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("allreduce of %d float32 over %d ranks: correct, %v a call, %.2f GB/s\n",
			count, world.Size(), each, float64(4*count)/each.Seconds()/1e9)
		fmt.Println(world.DeviceStats())
	}
	return errors.Join(mine.Free(), sum.Free())
}

func check(sum device.Slice[float32], ranks int) error {
	got := make([]float32, sum.Len())
	if err := sum.CopyTo(got); err != nil {
		return err
	}
	for s := range stripes {
		want := float32(ranks*s + ranks*(ranks-1)/2)
		for i := len(got) * s / stripes; i < len(got)*(s+1)/stripes; i++ {
			if got[i] != want {
				return fmt.Errorf("element %d of the sum is %v, not %v", i, got[i], want)
			}
		}
	}
	return nil
}

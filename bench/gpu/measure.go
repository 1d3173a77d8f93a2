package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/device"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/gpu"
)

// The kinds of work, all on float32.
const (
	allreduce = "allreduce"
	step      = "step"  // each rank runs a kernel on its input, then the allreduce
	send      = "send"  // half a round trip between ranks 0 and 1
	alone     = "alone" // rank 0 does the allreduce's work on the GPU, with no other rank
	copying   = "copy"  // rank 0 queues copies within its GPU
)

// These are the same in twin/twin.c. With them every sum is exact in a float32.
const warmCalls, minCalls, maxCalls, period = 2, 3, 20000, 251

const bumpSource = `
#ifdef __OPENCL_VERSION__
__kernel void bump(__global float *x, unsigned n) {
	unsigned i = get_global_id(0);
#else
extern "C" __global__ void bump(float *x, unsigned n) {
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#endif
	if (i < n) x[i] += 1;
}`

func worker(args []string) {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		if len(args) < 2 || world.Size() < 2 {
			return errors.New("usage: gorun -n RANKS gpu worker SECONDS WORK:BYTES..., with at least 2 ranks")
		}
		seconds, err := strconv.ParseFloat(args[0], 64)
		if err != nil {
			return err
		}
		card, err := device.Pick(world.LocalRank())
		if err != nil {
			return err
		}
		bump, err := device.Compile(card, bumpSource, "bump")
		if err != nil {
			return err
		}
		for _, name := range args[1:] {
			t := trial{ctx: ctx, world: world, bump: bump}
			each, err := t.measure(card, name, seconds)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if world.Rank() == 0 {
				fmt.Printf("result %s %g\n", name, each*1e6)
			}
		}
		if world.Rank() == 0 {
			fmt.Printf("about %v; %s\n", card, strings.ReplaceAll(world.DeviceStats().String(), "\n", "; "))
		}
		return nil
	})
}

// trial is one case on one rank.
type trial struct {
	ctx        context.Context
	world      *comm.Comm
	bump       *device.Kernel
	work       string
	bumps      int
	src, dst   device.Slice[float32]
	srcs, dsts []contract.Buffer // for alone
}

// measure returns the seconds of one call.
func (t *trial) measure(card *device.Device, name string, seconds float64) (each float64, err error) {
	var bytes int
	if _, err := fmt.Sscanf(strings.Replace(name, ":", " ", 1), "%s %d", &t.work, &bytes); err != nil {
		return 0, err
	}
	if t.src, err = device.Alloc[float32](card, bytes/4); err != nil {
		return 0, err
	}
	if t.dst, err = device.Alloc[float32](card, bytes/4); err != nil {
		return 0, err
	}
	host := make([]float32, bytes/4)
	for i := range host {
		host[i] = float32(i%period + t.world.Rank())
	}
	if err := t.src.CopyFrom(host); err != nil {
		return 0, err
	}
	if t.work == alone && t.world.Rank() == 0 {
		var others device.Slice[float32]
		if others, err = t.impersonate(card, host); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, others.Free()) }()
	}
	for _, calls := range []int{1, warmCalls} {
		if each, err = t.timed(calls); err != nil {
			return 0, err
		}
	}
	if err := errors.Join(t.dst.Fill(float32(math.NaN())), t.dst.Stream().Wait()); err != nil {
		return 0, err
	}
	if each, err = t.timed(int(min(max(seconds/each, minCalls), maxCalls))); err != nil {
		return 0, err
	}
	if t.work == send {
		each /= 2
	}
	return each, errors.Join(t.check(host), comm.Barrier(t.ctx, t.world), t.src.Free(), t.dst.Free())
}

// impersonate gives rank 0, whose input is host, buffers in place of the other ranks'. They lie
// in the memory that it returns.
func (t *trial) impersonate(card *device.Device, host []float32) (device.Slice[float32], error) {
	n, input := len(host), slices.Clone(host)
	others, err := device.Alloc[float32](card, 2*(t.world.Size()-1)*n)
	add := func(to *[]contract.Buffer, s device.Slice[float32]) {
		buffer, failed := gpu.BufferOf(gpu.Slice[float32](s))
		*to, err = append(*to, buffer), errors.Join(err, failed)
	}
	add(&t.srcs, t.src)
	add(&t.dsts, t.dst)
	for at := 0; at < others.Len() && err == nil; at += 2 * n {
		for i := range input {
			input[i]++
		}
		err = others.Slice(at, at+n).CopyFrom(input)
		add(&t.srcs, others.Slice(at, at+n))
		add(&t.dsts, others.Slice(at+n, at+2*n))
	}
	return others, err
}

// timed returns the seconds that a call takes the slowest rank.
func (t *trial) timed(calls int) (float64, error) {
	if err := comm.Barrier(t.ctx, t.world); err != nil {
		return 0, err
	}
	began := time.Now()
	for range calls {
		if err := t.call(); err != nil {
			return 0, err
		}
	}
	if err := t.dst.Stream().Wait(); err != nil {
		return 0, err
	}
	return comm.AllreduceOne(t.ctx, t.world, time.Since(began).Seconds()/float64(calls), comm.Max)
}

func (t *trial) call() (err error) {
	rank := t.world.Rank()
	switch t.work {
	case step:
		t.bumps++
		if err := t.bump.Launch(device.Cover(t.src.Len()), t.src, device.Value(uint32(t.src.Len()))); err != nil {
			return err
		}
		fallthrough
	case allreduce:
		return comm.AllreduceDevice(t.ctx, t.world, t.dst, t.src, comm.Sum)
	case send:
		if rank == 0 {
			err = comm.SendDevice(t.ctx, t.world, t.src, 1, 0)
		}
		if rank <= 1 && err == nil {
			_, err = comm.RecvDevice(t.ctx, t.world, t.dst, 1-rank, 0)
		}
		if rank == 1 && err == nil {
			err = comm.SendDevice(t.ctx, t.world, t.src, 0, 0)
		}
		return err
	case alone:
		if rank == 0 {
			q := t.dsts[0].Space
			err = errors.Join(q.Reduce(elem.Float32, elem.Sum, t.dsts, t.srcs), q.Wait())
		}
		return err
	case copying:
		if rank == 0 {
			err = device.Copy(t.dst, t.src)
		}
		return err
	}
	return errors.New("no such work")
}

func (t *trial) check(host []float32) error {
	rank, size := t.world.Rank(), t.world.Size()
	scale, offset := size, size*t.bumps+size*(size-1)/2
	switch {
	case t.work == send && rank > 1, (t.work == copying || t.work == alone) && rank > 0:
		return nil
	case t.work == send:
		scale, offset = 1, 1-rank
	case t.work == copying:
		scale, offset = 1, 0
	}
	if err := t.dst.CopyTo(host); err != nil {
		return err
	}
	for i, got := range host {
		if want := float32(scale*(i%period) + offset); got != want {
			return fmt.Errorf("element %d is %v, not %v", i, got, want)
		}
	}
	return nil
}

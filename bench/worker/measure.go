package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/gorun/gorun/bench/internal/loop"
	"github.com/gorun/gorun/comm"
)

// now reads CLOCK_MONOTONIC, which all ranks of a host share, with no system
// call. Package time hides that clock's origin.
//
//go:linkname now runtime.nanotime
func now() int64

func (w *worker) measure() (float64, error) {
	switch w.loop.Metric {
	case loop.Time, loop.Bare:
		return w.timing(0.5, w.op.stepped || w.loop.Rewrite)
	case loop.Tail:
		return w.timing(0.99, true)
	case loop.TailGC:
		defer keepCollectorBusy(w.ctx)()
		return w.timing(0.99, true)
	case loop.Allocs:
		return w.allocs()
	case loop.Idle:
		return w.idle()
	case loop.Memory:
		return w.residentBytes()
	}
	return 0, fmt.Errorf("no such metric: %s", w.loop.Metric)
}

func (w *worker) repeat(calls int) error {
	for range calls {
		if err := w.op.call(w); err != nil {
			return err
		}
	}
	return nil
}

// sample times some calls, from the first rank's start to the last rank's end.
// Every rank gets the same answer, so that all decide alike when to stop.
func (w *worker) sample(calls int) (time.Duration, error) {
	if w.loop.Rewrite {
		w.rewrite()
	}
	if err := w.barrier(); err != nil {
		return 0, err
	}
	met, err := comm.AllreduceOne(w.ctx, w.world, now(), comm.Max)
	if err != nil {
		return 0, err
	}
	began := now()
	for began < met+int64(lead) {
		began = now()
	}
	err = w.repeat(calls)
	w.stamps = [2]int64{-began, now()}
	if err == nil && w.op.after != nil {
		err = w.op.after(w)
	}
	if err == nil {
		err = comm.Allreduce(w.ctx, w.world, w.extremes[:], w.stamps[:], comm.Max)
	}
	w.lastEnd = w.extremes[1]
	return time.Duration(w.extremes[0] + w.extremes[1]), err
}

// warmUp returns the time of its last call. It ends early if even its fastest took the whole budget.
func (w *worker) warmUp() (took time.Duration, err error) {
	calls, fastest := max(min(warmCalls, warmBytes/max(w.loop.Bytes, 1)), 1), time.Duration(math.MaxInt64)
	if w.warmed {
		calls = min(calls, warmedCalls)
	}
	for i := 0; err == nil && i < calls && (i < leastWarmCalls || fastest < w.loop.Budget); i++ {
		took, err = w.sample(1)
		fastest = min(fastest, took)
	}
	return took, err
}

func (w *worker) timing(quantile float64, stepped bool) (float64, error) {
	budget := w.loop.Budget
	took, err := w.warmUp()
	deadline, calls := w.lastEnd+int64(budget), 1
	for err == nil && !stepped && 2*took < budget/samplesPerBudget {
		calls *= 2
		took, err = w.sample(calls)
	}
	w.samples = w.samples[:0]
	for err == nil && (len(w.samples) < minSamples || (w.lastEnd < deadline && len(w.samples) < maxSamples)) {
		took, err = w.sample(calls)
		w.samples = append(w.samples, int64(took))
	}
	if err != nil {
		return 0, err
	}
	slices.Sort(w.samples)
	return float64(w.samples[int(quantile*float64(len(w.samples)))]) / float64(calls*max(w.op.messages, 1)), nil
}

func keepCollectorBusy(ctx context.Context) (stop func()) {
	type object struct {
		next *object
		_    [7]uint64
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			var live *object
			for range liveObjects {
				live = &object{next: live}
			}
			runtime.GC()
			runtime.KeepAlive(live)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (w *worker) allocs() (float64, error) {
	if err := w.repeat(allocCalls); err != nil {
		return 0, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err := w.repeat(allocCalls); err != nil {
		return 0, err
	}
	runtime.ReadMemStats(&after)
	return comm.AllreduceOne(w.ctx, w.world, float64(after.Mallocs-before.Mallocs)/allocCalls, comm.Max)
}

func (w *worker) idle() (float64, error) {
	if err := w.barrier(); err != nil {
		return 0, err
	}
	began := now()
	before, err := cpuTime()
	if err != nil {
		return 0, err
	}
	if w.rank == 0 {
		time.Sleep(idleTime)
	}
	if err := w.op.call(w); err != nil {
		return 0, err
	}
	after, err := cpuTime()
	if err != nil {
		return 0, err
	}
	var percent float64
	if w.rank != 0 {
		percent = 100 * float64(after-before) / float64(now()-began)
	}
	return comm.AllreduceOne(w.ctx, w.world, percent, comm.Max)
}

func (w *worker) residentBytes() (float64, error) {
	if _, err := w.sample(minSamples); err != nil {
		return 0, err
	}
	mine, err := proportionalSetSize()
	if err != nil {
		return 0, err
	}
	total, err := comm.AllreduceOne(w.ctx, w.world, mine, comm.Sum)
	return total / float64(w.size), err
}

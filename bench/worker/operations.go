package main

import (
	"context"

	"github.com/gorun/gorun/comm"
)

type operation struct {
	call     func(*worker) error
	after    func(*worker) error // follows each call, off the clock
	correct  func(*worker) bool
	messages int  // that one call's time is divided among, if more than one
	pair     bool // needs exactly two ranks
	stepped  bool // timed call by call, because calls in a row would overlap
}

var operations = map[string]operation{
	"pingpong":      {call: (*worker).pingpong, correct: (*worker).fromPartner, messages: 2, pair: true},
	"rate":          {call: (*worker).rate, correct: (*worker).windowFromRoot, messages: window, pair: true},
	"barrier":       {call: (*worker).barrier},
	"allreduce":     {call: (*worker).allreduce, correct: (*worker).summed},
	"bcast":         {call: (*worker).bcast, correct: (*worker).fromRoot, stepped: true},
	"reduce":        {call: (*worker).reduce, correct: (*worker).summedAtRoot, stepped: true},
	"allgather":     {call: (*worker).allgather, correct: (*worker).gathered},
	"alltoall":      {call: (*worker).alltoall, correct: (*worker).exchanged},
	"reducescatter": {call: (*worker).reduceScatter, correct: (*worker).shareSummed},
	"copy":          {call: (*worker).copy, correct: (*worker).fromSelf},
	"compute":       {call: (*worker).compute, stepped: true},
	"isend":         {call: (*worker).isend, after: (*worker).computeThenWait, correct: (*worker).fromRoot, pair: true, stepped: true},
	"overlap":       {call: (*worker).overlap, correct: (*worker).summed, stepped: true},
}

func (w *worker) pingpong() error {
	if w.rank == 0 {
		if err := comm.Send(w.ctx, w.world, w.src[:w.count], 1, 0); err != nil {
			return err
		}
	}
	if _, err := comm.Recv(w.ctx, w.world, w.dst[:w.count], 1-w.rank, 0); err != nil || w.rank == 0 {
		return err
	}
	return comm.Send(w.ctx, w.world, w.src[:w.count], 0, 0)
}

func (w *worker) rate() error {
	for i := range w.requests {
		if w.rank == 0 {
			w.requests[i] = comm.Isend(w.ctx, w.world, w.src[i*w.count:][:w.count], 1, 0)
		} else {
			w.requests[i] = comm.Irecv(w.ctx, w.world, w.dst[i*w.count:][:w.count], 0, 0)
		}
	}
	if err := comm.WaitAll(w.ctx, w.requests[:]...); err != nil {
		return err
	}
	if w.rank == 0 {
		_, err := comm.Recv(w.ctx, w.world, w.dst[:0], 1, 1)
		return err
	}
	return comm.Send(w.ctx, w.world, w.src[:0], 0, 1)
}

func (w *worker) barrier() error { return comm.Barrier(w.ctx, w.world) }

func (w *worker) allreduce() error {
	return comm.Allreduce(w.ctx, w.world, w.dst[:w.count], w.src[:w.count], comm.Sum)
}

func (w *worker) bcast() error {
	if w.rank == 0 {
		return comm.Bcast(w.ctx, w.world, w.src[:w.count], 0)
	}
	return comm.Bcast(w.ctx, w.world, w.dst[:w.count], 0)
}

func (w *worker) reduce() error {
	return comm.Reduce(w.ctx, w.world, w.dst[:w.count], w.src[:w.count], comm.Sum, 0)
}

func (w *worker) allgather() error {
	return comm.Allgather(w.ctx, w.world, w.dst[:w.share*w.size], w.src[:w.share])
}

func (w *worker) alltoall() error {
	return comm.Alltoall(w.ctx, w.world, w.dst[:w.share*w.size], w.src[:w.share*w.size])
}

func (w *worker) reduceScatter() error {
	return comm.ReduceScatter(w.ctx, w.world, w.dst[:w.share], w.src[:w.share*w.size], comm.Sum)
}

func (w *worker) copy() error {
	copy(w.dst[:w.count], w.src)
	return nil
}

// compute is a chain of dependent steps, which takes as long in Go as in C.
func (w *worker) compute() error {
	x := w.sink
	for range computeSteps {
		x = x*x + 1
	}
	w.sink = x
	return nil
}

// isend lasts until the send is done. The receiver only posts its receive.
func (w *worker) isend() error {
	if w.rank == 0 {
		_, err := comm.Isend(w.ctx, w.world, w.src[:w.count], 1, 0).Wait(w.ctx)
		return err
	}
	w.requests[0] = comm.Irecv(w.ctx, w.world, w.dst[:w.count], 0, 0)
	return nil
}

func (w *worker) computeThenWait() error {
	if w.requests[0] == nil {
		return nil
	}
	if err := w.compute(); err != nil {
		return err
	}
	_, err := w.requests[0].Wait(w.ctx)
	return err
}

func (w *worker) overlap() error {
	w.requests[0] = w.world.Start(w.ctx, func(ctx context.Context, c *comm.Comm) error {
		return comm.Allreduce(ctx, c, w.dst[:w.count], w.src[:w.count], comm.Sum)
	})
	return w.computeThenWait()
}

package gpusuite

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/device"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/test/fakehip"
	"github.com/gorun/gorun/internal/testjob"
)

// gradient is an allreduce in place, of the numbers of each rank.
type gradient struct {
	fenced[int32]
	request *comm.Request
}

func (r *rank) total(n int) []int32 {
	sum := make([]int32, n)
	for rank := range r.size {
		for i, x := range numbers(rank, n) {
			sum[i] += x
		}
	}
	return sum
}

// gradients starts many allreduces, of which some cannot be fused with their neighbours.
func gradients(r *rank) {
	const count, mismatched, otherOp, blocking, inHostMemory = 40, 9, 18, 26, 33
	r.begin("a request for each gradient")
	lengthOf := func(i int) int { return []int{1, 300, 0, 77, 2500}[i%5] }
	all := make([]gradient, count)
	for i := range all {
		all[i].fenced = put(r, numbers(r.me, lengthOf(i)))
	}
	for i := range all {
		g, last := &all[i], r.me == r.size-1
		switch x := g.dev; {
		case i == mismatched && last:
			g.request = comm.IallreduceDevice(r.ctx, r.c, x.Slice(0, 5), x.Slice(0, 5), comm.Sum)
		case i == otherOp:
			g.request = comm.IallreduceDevice(r.ctx, r.c, x, x, comm.Max)
		case i == blocking && last:
			r.ok(comm.AllreduceDevice(r.ctx, r.c, x, x, comm.Sum))
		case i == inHostMemory && last:
			g.fenced = fenced[int32]{whole: buffer[int32]{r: r, host: slices.Concat(junk[int32](1), numbers(r.me, x.Len()), junk[int32](1))}}
			host := g.whole.host[1 : x.Len()+1]
			g.r, g.request = r, comm.Iallreduce(r.ctx, r.c, host, host, comm.Sum)
		default:
			g.request = comm.IallreduceDevice(r.ctx, r.c, x, x, comm.Sum)
		}
	}
	for i, g := range slices.Backward(all) {
		var err error
		if g.request != nil {
			_, err = g.request.Wait(r.ctx)
		}
		want := r.total(lengthOf(i))
		switch {
		case i == mismatched && r.size > 1:
			r.fails(err, comm.ErrMismatch)
			want, err = numbers(r.me, lengthOf(i)), nil
		case i == otherOp:
			want = numbers(r.size-1, lengthOf(i))
		}
		r.ok(err)
		g.holds(want)
	}
}

// fusing starts allreduces behind a long kernel, so that all become ready at once, and in front of another.
func fusing(r *rank) {
	const count, n = 70, 7 // more than two batches
	r.begin("gradients between two long kernels")
	q, all := r.streams[1], put(r, junk[float32](count*n))
	x := all.dev.On(q)
	c := must(r.c.Dup(r.ctx))
	step := func(ctx context.Context) (requests []*comm.Request) {
		ok(x.Fill(float32(2 * r.me)))
		for at := 0; at < x.Len(); at += n {
			requests = append(requests, comm.IallreduceDevice(ctx, c, x.Slice(at, at+n), x.Slice(at, at+n), comm.Avg))
		}
		return requests
	}
	// To load a kernel may wait for the whole GPU, so the first step has none to wait for.
	ok(errors.Join(r.streams[0].Wait(), comm.WaitAll(r.ctx, step(r.ctx)...)))
	r.barrier()

	release := r.stall(q)
	requests := step(r.ctx)
	later := r.stall(q)
	release()
	r.ok(comm.WaitAll(r.ctx, requests...))
	later()
	all.holds(slices.Repeat([]float32{float32(r.size - 1)}, count*n))

	r.begin("gradients that are ready while the first is not")
	ok(errors.Join(x.Fill(1), q.Wait()))
	r.barrier()
	release, before := r.stall(q), r.c.DeviceStats()
	requests = nil
	for at, part := 0, x; at < x.Len(); at, part = at+n, x.On(r.streams[2]) {
		requests = append(requests, comm.IallreduceDevice(r.ctx, c, part.Slice(at, at+n), part.Slice(at, at+n), comm.Sum))
	}
	release()
	r.ok(comm.WaitAll(r.ctx, requests...))
	all.holds(slices.Repeat([]float32{float32(r.size)}, count*n))
	fused := r.c.DeviceStats().Fused - before.Fused
	r.assert(fused == count-1, "%d were fused", fused)

	r.begin("a gradient that is given up behind one that waits for the other ranks")
	giveUpTheSecond(r, x)

	r.begin("gradients that are given up")
	r.barrier()
	ctx, cancel := context.WithCancel(r.ctx)
	release = r.stall(q)
	requests = step(ctx)
	cancel()
	for _, request := range requests {
		r.assert(second(request.Wait(r.ctx)) != nil, "one has succeeded")
	}
	release()
	ok(errors.Join(q.Wait(), c.Close()))
	r.barrier()
}

// giveUpTheSecond has rank 0 cancel a request that is ready to be fused, before any other rank has started one.
func giveUpTheSecond(r *rank, x device.Slice[float32]) {
	c, a, b := must(r.c.Dup(r.ctx)), x.Slice(0, 1), x.Slice(1, 2).On(r.streams[2])
	var first *comm.Request
	if r.me == 0 {
		ctx, cancel := context.WithTimeout(r.ctx, 10*time.Millisecond)
		defer cancel()
		release := r.stall(a.Stream())
		first = comm.IallreduceDevice(r.ctx, c, a, a, comm.Sum)
		late := comm.IallreduceDevice(ctx, c, b, b, comm.Sum)
		release()
		r.fails(second(late.Wait(r.ctx)), context.DeadlineExceeded)
	}
	r.barrier()
	ok(c.Close())
	r.assert(first == nil || second(first.Wait(r.ctx)) != nil, "the first has succeeded")
}

// balkingMapper refuses one mapping.
type balkingMapper struct {
	contract.DeviceMapper
	before int // how many it makes first
}

func (m *balkingMapper) Map(peer int, key []byte, n int, near contract.Buffer) (contract.Buffer, contract.Mapping, error) {
	if m.before--; m.before == -1 {
		return contract.Buffer{}, nil, contract.ErrRefused
	}
	return m.DeviceMapper.Map(peer, key, n, near)
}

// The calls are in place, so one that ran twice would have a wrong sum.
func TestARefusalAmongFusedCallsOnTheStandIn(t *testing.T) {
	const count, inSecondBatch = 70, 50
	fakehip.Use(t, fakehip.Machine{})
	balk := func(ranks []*fabric.Fabric) {
		ranks[0].Resources.Device = &balkingMapper{ranks[0].Resources.Device, inSecondBatch}
	}
	testjob.RunAltered(t, fabric.Plan{HostOf: make([]int, 2)}, balk, func(ctx context.Context, c *comm.Comm) error {
		r := newRank(ctx, c, plan{Together: true})
		q, all := r.streams[1], put(r, slices.Repeat([]float32{1}, count))
		r.barrier()
		release := r.stall(q)
		var requests []*comm.Request
		for i, x := 0, all.dev.On(q); i < count; i, x = i+1, x.On(r.streams[2]) {
			requests = append(requests, comm.IallreduceDevice(ctx, c, x.Slice(i, i+1), x.Slice(i, i+1), comm.Sum))
		}
		release()
		r.ok(comm.WaitAll(ctx, requests...))
		all.holds(slices.Repeat([]float32{2}, count))
		stats := c.DeviceStats()
		r.assert(stats.Direct == count && stats.Fused == count-2, "%v", stats)
		r.close()
		return nil
	})
}

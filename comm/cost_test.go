package comm_test

import (
	"context"
	"testing"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/fabric"
)

// These benchmarks drive both ranks from one goroutine, so they show the library's own
// instructions and none of the time that data spends between cores. make bench shows both.

func twoRanks(b *testing.B) (worlds [2]*comm.Comm) {
	fabrics, err := fabric.InProcess(b.Context(), fabric.Plan{HostOf: []int{0, 0}, Transports: "shm"})
	if err != nil {
		b.Skip(err)
	}
	for rank, f := range fabrics {
		worlds[rank] = must(comm.Init(fabric.With(b.Context(), f)))
		b.Cleanup(func() { ok(worlds[rank].Close()) })
	}
	b.ReportAllocs()
	return worlds
}

func BenchmarkSendAndRecv(b *testing.B) {
	worlds, ctx, buf := twoRanks(b), context.Background(), make([]float64, 1)
	for b.Loop() {
		ok(comm.Send(ctx, worlds[0], buf, 1, 0))
		must(comm.Recv(ctx, worlds[1], buf, 0, 0))
	}
}

func BenchmarkWindowOf64(b *testing.B) {
	worlds, ctx, buf := twoRanks(b), context.Background(), make([]float64, 64)
	var sends, receives [64]*comm.Request
	for b.Loop() {
		for i := range receives {
			receives[i] = comm.Irecv(ctx, worlds[1], buf[i:i+1], 0, 0)
		}
		for i := range sends {
			sends[i] = comm.Isend(ctx, worlds[0], buf[i:i+1], 1, 0)
		}
		ok(comm.WaitAll(ctx, sends[:]...))
		ok(comm.WaitAll(ctx, receives[:]...))
	}
}

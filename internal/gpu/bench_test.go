package gpu

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
)

func BenchmarkWaitIdle(b *testing.B) {
	q := primary(b).stream
	b.ReportAllocs()
	for b.Loop() {
		must(b, q.Wait())
	}
}

func BenchmarkAllocationOf(b *testing.B) {
	x := buffer(b, primary(b), 1<<20)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := AllocationOf(x); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkCopy is the yardstick for BenchmarkReduce. Both count the bytes read and
// the bytes written.
func BenchmarkCopy(b *testing.B) {
	for _, size := range []int{1 << 10, 256 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := primary(b)
			dst, src := buffer(b, c, size), buffer(b, c, size)
			b.SetBytes(int64(2 * size))
			b.ReportAllocs()
			for b.Loop() {
				if err := cmp.Or(c.stream.Copy(dst, src), c.stream.Wait()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkReduce is an allreduce of ranks that share a GPU: one launch and a Wait.
func BenchmarkReduce(b *testing.B) {
	for _, s := range []struct {
		kind              elem.Kind
		ranks, size, skew int
	}{
		{elem.Float32, 4, 1 << 10, 0}, {elem.Float32, 4, 1 << 20, 0}, {elem.Float32, 4, 64 << 20, 0},
		{elem.Float32, 2, 64 << 20, 0}, {elem.Float32, 4, 64 << 20, 4}, {elem.Float32, 256, 1 << 10, 0},
		{elem.Half, 4, 64 << 20, 0}, {elem.Brain, 4, 64 << 20, 0}, {elem.Uint8, 4, 64 << 20, 0}, {elem.Float64, 4, 64 << 20, 0},
	} {
		b.Run(fmt.Sprintf("%v/ranks=%d/bytes=%d/skew=%d", s.kind, s.ranks, s.size, s.skew), func(b *testing.B) {
			c := primary(b)
			var dsts, srcs []contract.Buffer
			for range s.ranks {
				dsts, srcs = append(dsts, buffer(b, c, s.size)), append(srcs, buffer(b, c, s.size+s.skew).Slice(s.skew, s.size+s.skew))
			}
			run := func() {
				if err := cmp.Or(reduce(c.stream, s.kind, elem.Sum, dsts, srcs), c.stream.Wait()); err != nil {
					b.Fatal(err)
				}
			}
			run()
			b.SetBytes(int64(2 * s.ranks * s.size))
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}

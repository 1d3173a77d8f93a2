package main

import (
	"context"
	"runtime"
	"slices"
	"unsafe"

	"github.com/gorun/gorun/bench/internal/bare"
	"github.com/gorun/gorun/bench/internal/loop"
	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/elem"
)

type buffers struct{ src, dst []float32 }

func (b buffers) bytes() bare.Buffers {
	return bare.Buffers{Dst: elem.AsBytes(b.dst), Src: elem.AsBytes(b.src)}
}

// worker is one rank's state.
type worker struct {
	ctx        context.Context
	world      *comm.Comm
	rank, size int

	memory     map[bool]buffers // by Loop.Alloc
	bare       *bare.Job        // if any loop needs it
	ramp       [2 * period]float32
	generation int // of the input; the same on every rank

	// The loop that is running.
	loop loop.Loop
	op   operation
	buffers
	count int // elements in the loop's size
	share int // one rank's part of them

	warmed bool // every side of a duel has run that loop

	requests         [window]*comm.Request
	stamps, extremes [2]int64
	lastEnd          int64 // of the latest sample; the same on every rank
	samples          []int64
	sink             uint64
}

func newWorker(ctx context.Context, world *comm.Comm) *worker {
	w := &worker{ctx: ctx, world: world, rank: world.Rank(), size: world.Size(), sink: 1}
	for i := range w.ramp {
		w.ramp[i] = float32(i % period)
	}
	return w
}

const elementBytes = int(unsafe.Sizeof(float32(0)))

// span is how many elements of each buffer a loop may use.
func (w *worker) span(l loop.Loop) int {
	n := l.Bytes / elementBytes
	if l.Op == "rate" {
		n *= window
	}
	return max(n, w.size)
}

// allocate makes the buffers that all the loops share.
func (w *worker) allocate(loops []loop.Loop) error {
	longest := map[bool]int{}
	for _, l := range loops {
		longest[l.Alloc] = max(longest[l.Alloc], w.span(l))
	}
	w.memory = map[bool]buffers{}
	for alloc, n := range longest {
		src, err := w.touched(alloc, n)
		if err != nil {
			return err
		}
		dst, err := w.touched(alloc, n)
		if err != nil {
			return err
		}
		w.memory[alloc] = buffers{src, dst}
	}
	if !slices.ContainsFunc(loops, needsBare) {
		return nil
	}
	var err error
	w.bare, err = bare.Join(w.ctx, w.world, w.memory[false].bytes(), w.memory[true].bytes())
	return err
}

// touched returns a buffer that will cause no page fault.
func (w *worker) touched(alloc bool, n int) (buf []float32, err error) {
	if alloc {
		buf, err = comm.Alloc[float32](w.world, n)
	} else {
		buf = make([]float32, n)
	}
	spoil(buf)
	return buf, err
}

// spoil fills buf with a value that is no result.
func spoil(buf []float32) {
	for i := range buf {
		buf[i] = -1
	}
}

// prepare gives a loop fresh input, and no result of an earlier one.
func (w *worker) prepare(l loop.Loop, op operation) {
	w.loop, w.op = l, op
	clear(w.requests[:])
	w.count = l.Bytes / elementBytes
	w.share = max(w.count/w.size, 1)
	all, n := w.memory[l.Alloc], w.span(l)
	w.buffers = buffers{all.src[:n], all.dst[:n]}
	w.rewrite()
	spoil(w.dst)
	if l.Op == "rate" {
		touchHeap()
	}
}

// touchHeap leaves the heap with free pages that cause no fault, as a program's has once the
// collector has run. Requests are allocated there.
func touchHeap() {
	pages := make([][]float32, heapPages)
	for i := range pages {
		pages[i] = make([]float32, 4096/elementBytes)
		spoil(pages[i])
	}
	runtime.GC()
}

// pattern is one period of a rank's input, starting at the element from.
func (w *worker) pattern(rank, from int) []float32 {
	return w.ramp[(from+rankShift*rank+w.generation)%period:][:period]
}

func (w *worker) rewrite() {
	w.generation++
	for piece := range slices.Chunk(w.src, period) {
		copy(piece, w.pattern(w.rank, 0))
	}
}

func repeats(got, want []float32) bool {
	for piece := range slices.Chunk(got, period) {
		if !slices.Equal(piece, want[:len(piece)]) {
			return false
		}
	}
	return true
}

func (w *worker) holdsSum(n, from int) bool {
	want := make([]float32, period)
	for r := range w.size {
		for i, x := range w.pattern(r, from) {
			want[i] += x
		}
	}
	return repeats(w.dst[:n], want)
}

func (w *worker) holdsShares(from int) bool {
	for r := range w.size {
		if !repeats(w.dst[r*w.share:][:w.share], w.pattern(r, from)) {
			return false
		}
	}
	return true
}

func (w *worker) fromPartner() bool { return repeats(w.dst[:w.count], w.pattern(1-w.rank, 0)) }
func (w *worker) fromSelf() bool    { return repeats(w.dst[:w.count], w.pattern(w.rank, 0)) }
func (w *worker) fromRoot() bool    { return w.rank == 0 || repeats(w.dst[:w.count], w.pattern(0, 0)) }
func (w *worker) windowFromRoot() bool {
	return w.rank == 0 || repeats(w.dst[:window*w.count], w.pattern(0, 0))
}
func (w *worker) summed() bool       { return w.holdsSum(w.count, 0) }
func (w *worker) summedAtRoot() bool { return w.rank != 0 || w.summed() }
func (w *worker) shareSummed() bool  { return w.holdsSum(w.share, w.rank*w.share) }
func (w *worker) gathered() bool     { return w.holdsShares(0) }
func (w *worker) exchanged() bool    { return w.holdsShares(w.rank * w.share) }

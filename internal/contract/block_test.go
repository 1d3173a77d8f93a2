package contract

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"testing"
)

var seed = flag.Uint64("seed", 1, "seed of the random tests")

// positions lists where in Base each byte of the block is.
func positions(run int, axes []Axis) (all []int) {
	if len(axes) == 0 {
		for i := range run {
			all = append(all, i)
		}
		return all
	}
	outer := axes[len(axes)-1]
	for i := range outer.Count {
		for _, at := range positions(run, axes[:len(axes)-1]) {
			all = append(all, at+i*outer.Stride)
		}
	}
	return all
}

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

// randomBlock's Base ends with its last run. Its axes are in any order, as a
// transposed array's are.
func randomBlock(r *rand.Rand) *Block {
	b := &Block{Run: 1 + r.IntN(9)}
	extent := b.Run
	for range r.IntN(5) {
		a := Axis{Count: 1 + r.IntN(4), Stride: extent + r.IntN(4)}
		b.Axes = append(b.Axes, a)
		extent += (a.Count - 1) * a.Stride
	}
	r.Shuffle(len(b.Axes), func(i, j int) { b.Axes[i], b.Axes[j] = b.Axes[j], b.Axes[i] })
	b.Base = randomBytes(r, extent)
	return b
}

func TestBlockMatchesReference(t *testing.T) {
	r := rand.New(rand.NewPCG(*seed, 0))
	for trial := range 3000 {
		b := randomBlock(r)
		where := positions(b.Run, b.Axes)
		lo, hi := 0, len(where)
		if trial%4 != 0 {
			lo = r.IntN(hi + 1)
			hi = lo + r.IntN(hi-lo+1)
		}
		fail := func(what string) {
			t.Fatalf("%s is wrong for bytes %d to %d of runs of %d along %v\nrepeat: go test ./internal/contract -run %s -seed %d", what, lo, hi, b.Run, b.Axes, t.Name(), *seed)
		}
		if b.Len() != len(where) {
			fail("Len")
		}
		incoming, gathered, scattered := randomBytes(r, hi-lo), make([]byte, hi-lo), bytes.Clone(b.Base)
		for i, at := range where[lo:hi] {
			gathered[i], scattered[at] = b.Base[at], incoming[i]
		}
		got := make([]byte, hi-lo)
		if b.Gather(got, lo); !bytes.Equal(got, gathered) {
			fail("Gather")
		}
		if b.Scatter(incoming, lo); !bytes.Equal(b.Base, scattered) {
			fail("Scatter")
		}
	}
}

func TestEmptyBlocks(t *testing.T) {
	for _, b := range []Block{{}, {Axes: []Axis{{3, 8}}}, {Run: 4, Axes: []Axis{{2, 8}, {0, 16}}}} {
		if b.Len() != 0 {
			t.Errorf("%+v has %d bytes", b, b.Len())
		}
		b.Gather(nil, 0)
		b.Scatter(nil, 0)
	}
}

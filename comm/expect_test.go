package comm_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/comm"
)

// A rank's body states what it expects through these. They panic, which fails the test with
// the rank and the line, and ends the other ranks.

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func equal[T comparable](got, want T) {
	if got != want {
		panic(fmt.Sprintf("got %v, want %v", got, want))
	}
}

func same[T comparable](what string, got, want []T) {
	// The race detector checks bytes as one range, and other elements one by one.
	if b, isBytes := any(got).([]byte); isBytes && bytes.Equal(b, any(want).([]byte)) || slices.Equal(got, want) {
		return
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			panic(fmt.Sprintf("%s: element %d of %d is %v, want %v", what, i, len(got), got[i], want[i]))
		}
	}
	panic(fmt.Sprintf("%s: %d elements, want %d", what, len(got), len(want)))
}

// fails expects an error of a kind, which says all of words.
func fails(err, kind error, words ...string) {
	if err == nil || kind != nil && !errors.Is(err, kind) {
		panic(fmt.Sprintf("got error %q, want %q", err, kind))
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			panic(fmt.Sprintf("the error %q does not say %q", err, word))
		}
	}
}

func blames(err error, rank int) {
	var blame *comm.RankError
	if !errors.As(err, &blame) || blame.Rank != rank {
		panic(fmt.Sprintf("the error %q does not blame rank %d", err, rank))
	}
}

func second[T any](_ T, err error) error { return err }

// pattern returns n bytes that depend on the seeds. Nothing else can reach them yet, so
// the race detector is spared the work.
//
//go:norace
func pattern(n int, a, b int) []byte {
	var random rand.PCG
	random.Seed(uint64(a), uint64(b))
	data := make([]byte, n+7)
	for i := 0; i < n; i += 8 {
		binary.LittleEndian.PutUint64(data[i:], random.Uint64())
	}
	return data[:n:n]
}

// shared returns a copy of data in Alloc memory, which is freed when the test ends.
func shared[T any](t *testing.T, c *comm.Comm, data []T) []T {
	buf := must(comm.Alloc[T](c, len(data)))
	t.Cleanup(func() { ok(comm.Free(c, buf)) })
	copy(buf, data)
	return buf
}

// Package loop is the language between the benchmark's driver and its workers.
//
// A worker's arguments are loops, as Loop.String writes them. Once all ranks have
// met, rank 0 prints
//
//	ready RANKS TRANSPORT
//
// and after each loop, once every rank has checked its result,
//
//	result LOOP VALUE
package loop

import (
	"fmt"
	"strings"
	"time"
)

// Metric is what is measured of an operation.
type Metric string

// The metrics, and the units of their values.
const (
	Time   Metric = "time"   // median nanoseconds a call, or a message where a call has several
	Bare   Metric = "bare"   // the least Time of the ways in package bare, or 0 if it has none
	Duel   Metric = "duel"   // Time over that of the best of those ways, as they take turns in one job, or 0
	Tail   Metric = "tail"   // 99th percentile of the same
	TailGC Metric = "tailgc" // Tail while the garbage collector never rests
	Allocs Metric = "allocs" // heap allocations a call
	Idle   Metric = "idle"   // percent of a core used by a rank that waits for rank 0
	Memory Metric = "memory" // bytes of proportional set size, the mean of the ranks
)

// GoOnly reports whether the metric has no meaning in C.
func (m Metric) GoOnly() bool { return m == TailGC || m == Allocs }

// Unjoined, as the one argument, has a worker say that it is ready and end, without joining its job.
const Unjoined = "unjoined"

// The C twin reads nine digits of each number.
const (
	MaxBytes  = 512 << 20
	MaxBudget = 10 * time.Minute
	maxText   = 80
)

// Loop is one measurement.
type Loop struct {
	Op      string
	Metric  Metric
	Bytes   int           // of the longer buffer
	Alloc   bool          `json:",omitzero"` // the buffers come from comm.Alloc
	Rewrite bool          `json:",omitzero"` // the input is written anew before each call
	Budget  time.Duration // for how long to repeat the call
}

const format = "%s %s %d %d %d %d"

func (l Loop) String() string {
	digit := map[bool]int{true: 1}
	text := fmt.Sprintf(format, l.Op, l.Metric, l.Bytes, digit[l.Alloc], digit[l.Rewrite], l.Budget.Microseconds())
	return strings.ReplaceAll(text, " ", ":")
}

// Parse reads what String wrote.
func Parse(text string) (Loop, error) {
	if len(text) > maxText {
		return Loop{}, fmt.Errorf("a loop of %d bytes is longer than the limit of %d", len(text), maxText)
	}
	var l Loop
	var alloc, rewrite, micros int
	_, err := fmt.Sscanf(strings.ReplaceAll(text, ":", " "), format, &l.Op, &l.Metric, &l.Bytes, &alloc, &rewrite, &micros)
	l.Alloc, l.Rewrite, l.Budget = alloc == 1, rewrite == 1, time.Duration(micros)*time.Microsecond
	if err != nil || l.String() != text || l.Bytes < 0 || l.Bytes > MaxBytes || l.Budget < 0 || l.Budget > MaxBudget {
		return Loop{}, fmt.Errorf("loop %q: want OP:METRIC:BYTES:ALLOC:REWRITE:MICROSECONDS, within %d bytes and %v",
			text, MaxBytes, MaxBudget)
	}
	return l, nil
}

// Package bare does the benchmark's work with no library in the way, to show the limit that
// the machine sets. Its loops know every address beforehand. They match nothing, check
// nothing, take no lock, and wait only by spinning.
//
// Between processes, a byte can go through shared memory, be copied by the kernel, lie in
// memory that all have mapped, or go through a socket. A call has a Way for each of those
// that applies, and the limit is the time of the fastest.
package bare

// Call is a call of the benchmark, on float32.
type Call struct {
	Op     string
	Bytes  int  // of the longer buffer
	Mapped bool // the buffers are those from comm.Alloc
}

// Buffers are a rank's result and input.
type Buffers struct{ Dst, Src []byte }

// Way makes a call once. All ranks take the same.
type Way func() error

package engine

import (
	"errors"
	"fmt"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
)

// Any, as a source or a tag, matches every one.
const Any = -1

// Mode varies a send or a receive.
type Mode uint16

const (
	// Collective messages are matched apart from the user's, and need no credit.
	// Their tag is the collective's number.
	Collective Mode = 1 << iota
	// Synchronous sends finish only once they are matched.
	Synchronous
	// Peek makes a receive a probe, which leaves the message where it is.
	Peek
	// Neighbor is for the messages of a neighbourhood collective, whose ranks do not compare their
	// types first. A receive takes a message of another type too, and drops its data. Its
	// Type then becomes that message's.
	Neighbor

	sending
	idle      // its caller waits for it and nothing else
	swapping  // its peer is in the same step of a collective, or nearly
	expectant // counted in Engine.expectant
	listening // counted in Engine.listeners
	task      // no message, but a Task
	work      // no message, but something that its caller finishes
)

// Message describes a send or a receive.
type Message struct {
	Buffer contract.Buffer
	Type   elem.Type
	Peer   int // in the context's group; Any for a receive
	Tag    int
	Mode   Mode

	// Call names what the user called, and Size is that of an element, for a Handle.
	Call string
	Size int

	// Fanout is contract.Body.Fanout, for a send.
	Fanout uint64
	// Options, if set, change where a receive puts its data.
	Options *ReceiveOptions

	gate *gate // of one in device memory
}

// ReceiveOptions make a receive do more than fill its buffer.
type ReceiveOptions struct {
	// Make supplies the buffer, once the length is known. Any goroutine may call it.
	Make func(n int) []byte

	// Op, if not 0, stores With op the message in the buffer as the data lands.
	// With may be the buffer.
	Op   elem.Op
	With []byte
}

func (o *ReceiveOptions) makes() bool   { return o != nil && o.Make != nil }
func (o *ReceiveOptions) reduces() bool { return o != nil && o.Op != 0 }

// Status describes the message that a receive found.
type Status struct {
	Source, Tag, Len int
	Type             elem.Type
}

// Count returns the length of the message in elements of the given size, or in its own if
// err says that they are not the receive's.
func (s Status) Count(size int, err error) int {
	if err != nil && errors.Is(err, fault.ErrMismatch) && s.Type.Size() > 0 {
		size = s.Type.Size()
	}
	return s.Len / size
}

// Amount puts n bytes of type t into words.
func Amount(n int, t elem.Type) string {
	if t.Size() == 0 {
		return fmt.Sprintf("%d bytes of %v", n, t)
	}
	return fmt.Sprintf("%d %v", n/t.Size(), t)
}

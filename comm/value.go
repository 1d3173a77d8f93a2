package comm

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/gorun/gorun/internal/codec"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
)

// SendValue sends a Go value, encoded with msgpack (MPI_Pack and MPI_Send). It may hold numbers,
// strings, slices, maps and pointers, and types that encode themselves, such as big.Int.
//
// A value that would not arrive equal is [ErrInvalid], which names the field, and nothing is
// sent: one with an unexported field, a channel, a function or a cycle, or of 4 GiB or more. So
// is a value whose own Marshal and Unmarshal methods do not give it back, as its Equal or Cmp
// method tells, or else its fields. The tag `msgpack:"-"` leaves a field out.
//
// Two pointers to one thing arrive as two copies, an error as its text, a time in the receiver's
// zone, and what an empty interface holds as msgpack's nearest type: a struct, for one, as a map.
// A map is refused if that would make two of its keys one.
func SendValue[T any](ctx context.Context, c *Comm, v T, dest, tag int) error {
	buffer := takeBuffer()
	defer buffer.release()
	o := encoded(buffer, &v)
	return c.send(ctx, "SendValue", &o, dest, tag, 0)
}

// RecvValue receives what [SendValue] sent (MPI_Recv and MPI_Unpack). The Status has a Count of
// 1. The sender's type need not be T. Fields go by their names, and those that only T has stay
// zero. A number goes into any type that holds it exactly. A value that does not fit a T, such as
// one with a field that T lacks, gives [ErrMismatch] and is consumed. A message that is no value
// gives ErrMismatch too, but keeps its place.
func RecvValue[T any](ctx context.Context, c *Comm, source, tag int) (T, Status, error) {
	const call = "RecvValue"
	buffer := takeBuffer()
	defer buffer.release()
	var v T
	o := asEncoded(nil)
	status, err := c.recv(ctx, call, &o, source, tag, 0, &engine.ReceiveOptions{Make: buffer.resize})
	if err != nil || source == NoRank {
		return v, status, err
	}
	status.Count = 1
	if err := decodeFrom(status.Source, buffer.data, &v); err != nil {
		return v, status, c.failure(describe(call, false, source, tag), err)
	}
	return v, status, nil
}

// valueBuffer holds encoded values during a call.
type valueBuffer struct{ data []byte }

// longestKept is the longest valueBuffer that is used again. Short values could keep a longer
// one alive for good.
const longestKept = 16 << 20

var valueBuffers sync.Pool

func takeBuffer() *valueBuffer {
	if b, ok := valueBuffers.Get().(*valueBuffer); ok {
		return b
	}
	return new(valueBuffer)
}

func (b *valueBuffer) resize(n int) []byte {
	b.data = slices.Grow(b.data[:0], n)[:n]
	return b.data
}

func (b *valueBuffer) release() {
	if cap(b.data) <= longestKept {
		b.data = b.data[:0]
		valueBuffers.Put(b)
	}
}

// BcastValue returns a copy of the root's v on every rank (MPI_Bcast). Values are as for
// [SendValue]. In each …Value collective, a value that one rank cannot encode or decode is an
// error on all.
func BcastValue[T any](ctx context.Context, c *Comm, v T, root int) (T, error) {
	result, err := moveValues(ctx, c, collective.BcastValue, collective.Bcast, []T{v}, root)
	return sole(result), err
}

// GatherValue returns a copy of every rank's v on the root, in rank order, and nil elsewhere
// (MPI_Gatherv).
func GatherValue[T any](ctx context.Context, c *Comm, v T, root int) ([]T, error) {
	return moveValues(ctx, c, collective.GatherValue, collective.Gather, []T{v}, root)
}

// AllgatherValue returns a copy of every rank's v, in rank order (MPI_Allgatherv).
func AllgatherValue[T any](ctx context.Context, c *Comm, v T) ([]T, error) {
	return moveValues(ctx, c, collective.AllgatherValue, collective.Allgather, []T{v}, 0)
}

// ScatterValue returns a copy of this rank's element of the root's values, which has one for
// each rank (MPI_Scatterv).
func ScatterValue[T any](ctx context.Context, c *Comm, values []T, root int) (T, error) {
	result, err := moveValues(ctx, c, collective.ScatterValue, collective.Scatter, values, root)
	return sole(result), err
}

func sole[T any](s []T) (v T) {
	if len(s) > 0 {
		v = s[0]
	}
	return v
}

// moveValues is any …Value collective. It returns nil unless this rank has received values.
func moveValues[T any](ctx context.Context, c *Comm, name, pattern collective.Name, src []T, root int) (dst []T, err error) {
	fromRoot := pattern.FromRoot()
	sent, received := takeBuffer(), takeBuffer()
	defer sent.release()
	defer received.release()
	var out []operand
	var wrong error
	if !fromRoot || c.Rank() == root {
		if pattern == collective.Scatter && len(src) != c.Size() {
			wrong = fault.Invalid("values has %d elements, and needs one for each of the %d ranks", len(src), c.Size())
		}
		for i := 0; i < len(src) && wrong == nil; i++ {
			out = append(out, encoded(sent, &src[i]))
			wrong = out[i].err
		}
	}
	err = c.steps(ctx, name, func(ctx context.Context) error {
		in, err := c.moveEncoded(ctx, name, pattern, received, out, root, wrong)
		if err != nil {
			return err
		}
		result := make([]T, len(in))
		closing := collective.Call{Name: name, Pattern: collective.Barrier} // tells all of a rank that could not decode
		for i := 0; i < len(in) && closing.Invalid == nil; i++ {
			from := i
			if fromRoot {
				from = root
			}
			closing.Invalid = decodeFrom(from, in[i], &result[i])
		}
		if err = c.group.Step(ctx, &closing); err == nil && len(in) > 0 {
			dst = result
		}
		return err
	})
	return dst, err
}

// moveEncoded runs the steps that bring this rank its encoded values.
func (c *Comm) moveEncoded(ctx context.Context, name, pattern collective.Name, received *valueBuffer, out []operand, root int, invalid error) ([][]byte, error) {
	if pattern != collective.Bcast {
		var in [][]byte
		dst, src := newPartsIn(&in, received.resize), parts{none: asEncoded(nil), n: len(out), at: func(i int) operand { return out[i] }}
		err := c.varyStep(ctx, name, pattern, &dst, &src, root, invalid)
		return in, err
	}
	bcast := func(b []byte, invalid error) error {
		call := collective.Call{Name: name, Pattern: collective.Bcast, Dst: contract.Host(b), Length: len(b), Type: elem.Bytes, Root: root, Invalid: invalid}
		if c.Rank() == root {
			call.Dst, call.Src = contract.Buffer{}, call.Dst
		}
		return c.group.Step(ctx, &call)
	}
	encoded := sole(out)
	data := encoded.buffer.Bytes()
	length := []int64{int64(len(data))}
	if err := bcast(elem.AsBytes(length), cmp.Or(invalid, c.checkRank("root", root))); err != nil {
		return nil, err
	}
	if c.Rank() != root {
		data = received.resize(int(length[0]))
	}
	return [][]byte{data}, bcast(data, nil)
}

func asEncoded(data []byte) operand {
	return operand{buffer: contract.Host(data), typ: elem.Type(elem.Encoded), size: 1}
}

// encoded appends the encoding of *v to a buffer.
func encoded[T any](buffer *valueBuffer, v *T) operand {
	var err error
	start := len(buffer.data)
	buffer.data, err = codec.Append(buffer.data, v)
	o := asEncoded(buffer.data[start:])
	if err != nil {
		o.err = fault.Invalid("a %v cannot be sent: %v", reflect.TypeFor[T](), err)
	}
	return o
}

// decodeFrom sets *v to what a rank sent, or to zero if that fails.
func decodeFrom[T any](rank int, data []byte, v *T) error {
	if err := codec.Decode(data, v); err != nil {
		return fault.Blame(rank, ErrMismatch, "the value from rank %d is no %v, and has been dropped: %v", rank, reflect.TypeFor[T](), err)
	}
	return nil
}

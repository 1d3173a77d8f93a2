package comm

import (
	"cmp"
	"context"
	"reflect"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
)

// SendValue sends a Go value, encoded with msgpack (MPI_Pack and MPI_Send). It may hold strings,
// slices, maps and pointers, and types that encode themselves, such as time.Time.
//
// A value that would not arrive whole is [ErrInvalid], and nothing is sent: one with an
// unexported field, a channel, a function, a complex number or a cycle, or of 4 GiB or more. The
// tag `msgpack:"-"` leaves a field out. Two pointers to one thing arrive as two copies, an error
// as its text, a time in the receiver's zone, and what an empty interface holds as msgpack's
// nearest type: a struct, for one, as a map.
func SendValue[T any](ctx context.Context, c *Comm, v T, dest, tag int) error {
	o := encoded(reflect.ValueOf(&v).Elem())
	return c.send(ctx, "SendValue", &o, dest, tag, 0)
}

// RecvValue receives what [SendValue] sent (MPI_Recv and MPI_Unpack). The Status has a Count of
// 1. A value that does not fit a T, such as one with a field that T lacks, gives [ErrMismatch]
// and is consumed. A message that is no value gives ErrMismatch too, but keeps its place.
func RecvValue[T any](ctx context.Context, c *Comm, source, tag int) (T, Status, error) {
	var v T
	status, err := c.recvValue(ctx, reflect.ValueOf(&v).Elem(), source, tag)
	return v, status, err
}

func (c *Comm) recvValue(ctx context.Context, v reflect.Value, source, tag int) (Status, error) {
	const call = "RecvValue"
	var data []byte
	o := asEncoded(nil)
	status, err := c.recv(ctx, call, &o, source, tag, 0, &engine.Landing{Make: func(n int) []byte {
		data = make([]byte, n)
		return data
	}})
	if err != nil || source == NoRank {
		return status, err
	}
	status.Count = 1
	if err := decodeFrom(status.Source, data, v); err != nil {
		return status, c.failure(describe(call, false, source, tag), err)
	}
	return status, nil
}

// BcastValue returns a copy of the root's v on every rank (MPI_Bcast). Values are as for
// [SendValue]. In each …Value collective, a value that one rank cannot encode or decode is an
// error on all.
func BcastValue[T any](ctx context.Context, c *Comm, v T, root int) (T, error) {
	var result []T
	err := c.values(ctx, collective.BcastValue, collective.Bcast, reflect.ValueOf(&result).Elem(), reflect.ValueOf([]T{v}), root)
	return sole(result), err
}

// GatherValue returns a copy of every rank's v on the root, in rank order, and nil elsewhere
// (MPI_Gatherv).
func GatherValue[T any](ctx context.Context, c *Comm, v T, root int) ([]T, error) {
	var result []T
	err := c.values(ctx, collective.GatherValue, collective.Gather, reflect.ValueOf(&result).Elem(), reflect.ValueOf([]T{v}), root)
	return result, err
}

// AllgatherValue returns a copy of every rank's v, in rank order (MPI_Allgatherv).
func AllgatherValue[T any](ctx context.Context, c *Comm, v T) ([]T, error) {
	var result []T
	err := c.values(ctx, collective.AllgatherValue, collective.Allgather, reflect.ValueOf(&result).Elem(), reflect.ValueOf([]T{v}), 0)
	return result, err
}

// ScatterValue returns a copy of this rank's element of the root's values, which has one for
// each rank (MPI_Scatterv).
func ScatterValue[T any](ctx context.Context, c *Comm, values []T, root int) (T, error) {
	var result []T
	err := c.values(ctx, collective.ScatterValue, collective.Scatter, reflect.ValueOf(&result).Elem(), reflect.ValueOf(values), root)
	return sole(result), err
}

func sole[T any](s []T) (v T) {
	if len(s) > 0 {
		v = s[0]
	}
	return v
}

// values is any …Value collective. dst and src are slices, and dst is set only on success.
func (c *Comm) values(ctx context.Context, verb, shape collective.Verb, dst, src reflect.Value, root int) error {
	fromRoot := shape == collective.Bcast || shape == collective.Scatter
	var out []operand
	var wrong error
	if !fromRoot || c.Rank() == root {
		if shape == collective.Scatter && src.Len() != c.Size() {
			wrong = fault.Invalid("values has %d elements, and needs one for each of the %d ranks", src.Len(), c.Size())
		}
		for i := 0; i < src.Len() && wrong == nil; i++ {
			out = append(out, encoded(src.Index(i)))
			wrong = out[i].err
		}
	}
	return c.steps(ctx, verb, func(ctx context.Context, invalid error) error {
		in, err := c.moveEncoded(ctx, verb, shape, out, root, cmp.Or(invalid, wrong))
		if err != nil {
			return err
		}
		result := reflect.MakeSlice(dst.Type(), len(in), len(in))
		closing := coll.Call{Verb: verb, Shape: collective.Barrier} // tells all of a rank that could not decode
		for i := 0; i < len(in) && closing.Invalid == nil; i++ {
			from := i
			if fromRoot {
				from = root
			}
			closing.Invalid = decodeFrom(from, in[i], result.Index(i))
		}
		if err = c.group.Step(ctx, &closing); err == nil && len(in) > 0 {
			dst.Set(result)
		}
		return err
	})
}

// moveEncoded runs the steps that bring this rank its encoded values.
func (c *Comm) moveEncoded(ctx context.Context, verb, shape collective.Verb, out []operand, root int, invalid error) ([][]byte, error) {
	if shape != collective.Bcast {
		var in [][]byte
		dst, src := newParts(&in), parts{none: asEncoded(nil), n: len(out), at: func(i int) operand { return out[i] }}
		err := c.varyStep(ctx, verb, shape, &dst, &src, root, invalid)
		return in, err
	}
	bcast := func(b []byte, invalid error) error {
		call := coll.Call{Verb: verb, Shape: collective.Bcast, Dst: contract.Host(b), Unit: len(b), Type: elem.Bytes, Root: root, Invalid: invalid}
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
		data = make([]byte, length[0])
	}
	return [][]byte{data}, bcast(data, nil)
}

func asEncoded(data []byte) operand {
	return operand{buffer: contract.Host(data), typ: elem.Type(elem.Encoded), size: 1}
}

func encoded(v reflect.Value) operand {
	data, err := encode(v)
	o := asEncoded(data)
	if err != nil {
		o.err = fault.Invalid("a %v cannot be sent: %v", v.Type(), err)
	}
	return o
}

// decodeFrom sets v to what a rank sent, or to zero if that fails.
func decodeFrom(rank int, data []byte, v reflect.Value) error {
	if err := decode(data, v); err != nil {
		v.SetZero()
		return fault.Blame(rank, ErrMismatch, "the value from rank %d is no %v, and has been dropped: %v", rank, v.Type(), err)
	}
	return nil
}

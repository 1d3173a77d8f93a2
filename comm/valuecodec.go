package comm

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// encode returns v, which is addressable, in msgpack, unless something would be lost.
func encode(v reflect.Value) (data []byte, err error) {
	defer contain(&err)
	if err := new(walk).check(v, 0); err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&buf)
	if err := encoder.EncodeValue(v); err != nil {
		return nil, err
	}
	if buf.Len() > math.MaxUint32 {
		return nil, errors.New("msgpack's lengths end at 4 GiB; Send has no such limit")
	}
	return buf.Bytes(), nil
}

// decode sets v, which is zero, unless something would be lost.
func decode(data []byte, v reflect.Value) (err error) {
	defer contain(&err)
	traits := traitsOf(v.Type())
	if traits.flaw != nil {
		return traits.flaw
	}
	reader, decoder := bytes.NewReader(data), msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(reader)
	decoder.DisallowUnknownFields(true)
	if err := decoder.DecodeValue(v); err != nil {
		return err
	}
	if reader.Len() > 0 {
		return fmt.Errorf("%d bytes of it are left over", reader.Len())
	}
	if traits.narrow {
		reader.Reset(data)
		return checkRanges(decoder, v.Type())
	}
	return nil
}

// contain turns a panic into an error. msgpack has them for some values of the wrong type, and
// a type's own methods may too.
func contain(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v", value)
	}
}

const (
	// maxDepth keeps msgpack's recursion far below the limit of a goroutine's stack.
	maxDepth = 100_000

	// cyclesFrom is the depth from which a walk remembers its path. Few values get there,
	// and every cycle does.
	cyclesFrom = 64
)

// walk looks through a value for what its type cannot tell: cycles, and what interfaces hold.
type walk struct{ path map[reference]bool }

type reference struct {
	typ     reflect.Type
	address uintptr
	length  int
}

func (w *walk) check(v reflect.Value, depth int) error {
	traits := traitsOf(v.Type())
	if traits.flaw != nil || !traits.open {
		return traits.flaw
	}
	if depth++; depth > maxDepth {
		return fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	kind := v.Kind()
	if depth > cyclesFrom && (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice) {
		at := reference{typ: v.Type(), address: v.Pointer()}
		if kind == reflect.Slice {
			at.length = v.Len()
		}
		if w.path[at] {
			return fmt.Errorf("it has a cycle through a %v", v.Type())
		}
		if w.path == nil {
			w.path = map[reference]bool{}
		}
		w.path[at] = true
		defer delete(w.path, at)
	}

	var err error
	switch kind {
	case reflect.Interface, reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		if kind == reflect.Interface && v.NumMethod() > 0 {
			return fmt.Errorf("the receiver could not tell that its %v holds a %v", v.Type(), v.Elem().Type())
		}
		return w.check(v.Elem(), depth)
	case reflect.Map:
		for entry := v.MapRange(); err == nil && entry.Next(); {
			if err = w.check(entry.Key(), depth); err == nil {
				err = w.check(entry.Value(), depth)
			}
		}
	case reflect.Struct:
		for i := 0; i < len(traits.sent) && err == nil; i++ {
			err = w.check(v.Field(traits.sent[i]), depth)
		}
	default:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = w.check(v.Index(i), depth)
		}
	}
	return err
}

// checkRanges reads a value that has been decoded as a t, and makes sure that its integers
// fitted: msgpack drops their high bits without a word.
func checkRanges(d *msgpack.Decoder, t reflect.Type) error {
	code, err := d.PeekCode()
	if err != nil || t == nil || code == msgpcode.Nil || !traitsOf(t).narrow {
		return d.Skip()
	}
	var n int
	switch isMap := msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32; {
	case t.Kind() == reflect.Pointer:
		return checkRanges(d, t.Elem())
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		for n, err = d.DecodeArrayLen(); n > 0 && err == nil; n-- {
			err = checkRanges(d, t.Elem())
		}
	case t.Kind() == reflect.Map:
		for n, err = d.DecodeMapLen(); n > 0 && err == nil; n-- {
			if err = checkRanges(d, t.Key()); err == nil {
				err = checkRanges(d, t.Elem())
			}
		}
	case t.Kind() == reflect.Struct && isMap:
		var name string
		for n, err = d.DecodeMapLen(); n > 0 && err == nil; n-- {
			if name, err = d.DecodeString(); err == nil {
				err = checkRanges(d, traitsOf(t).keys[name])
			}
		}
	case t.Kind() == reflect.Struct:
		return d.Skip()
	default:
		return checkRange(d, t, code)
	}
	return err
}

func checkRange(d *msgpack.Decoder, t reflect.Type, code byte) error {
	x, err := d.DecodeInt64()
	huge, signed := x < 0 && code == msgpcode.Uint64, t.Kind() <= reflect.Int64
	switch {
	case err != nil:
		return err
	case huge && (signed || t.OverflowUint(uint64(x))):
		return fmt.Errorf("%d does not fit a %v", uint64(x), t)
	case signed && t.OverflowInt(x), !signed && !huge && (x < 0 || t.OverflowUint(uint64(x))):
		return fmt.Errorf("%d does not fit a %v", x, t)
	}
	return nil
}

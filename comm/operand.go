package comm

import (
	"reflect"
	"unsafe"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
)

// operand is a slice argument without its Go type. The generic functions make operands,
// and leave all else to code that host and device memory share.
type operand struct {
	buffer contract.Buffer
	typ    elem.Type
	size   int   // of an element
	err    error // why it cannot be used
}

// maxEmpty bounds a slice of elements that have no size. Each travels as one byte, so
// that they can be counted.
const maxEmpty = 1 << 30

func host[T any](s []T) operand {
	var zero T
	o := operand{buffer: contract.Host(elem.AsBytes(s)), typ: elem.Of[T](), size: int(unsafe.Sizeof(zero))}
	if o.typ == 0 || o.size == 0 {
		o.unusual(reflect.TypeFor[T](), len(s))
	}
	return o
}

// unusual deals with n elements that hold pointers, or nothing.
func (o *operand) unusual(t reflect.Type, n int) {
	o.buffer, o.size = contract.Buffer{}, 1
	switch {
	case o.typ == 0:
		o.err = fault.Invalid("the element type %v holds pointers, which mean nothing to another process; SendValue sends any Go value", t)
	case n > maxEmpty:
		o.err = fault.Invalid("%d elements of the empty type %v are more than the limit of %d", n, t, maxEmpty)
	default:
		o.buffer = contract.Host(make([]byte, n))
	}
}

func (o *operand) count() int { return o.buffer.Len / o.size }

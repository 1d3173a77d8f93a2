package native

import (
	"sync"
	"unsafe"
)

// Frame makes calls without allocating. Go moves stacks, so whatever C reads or
// writes is either in the Frame or kept by it, on the heap, until Release.
type Frame struct {
	// Out is room for results. Ref gives its addresses.
	Out  [8]uintptr
	args [12]uintptr
	list []uintptr
	kept []unsafe.Pointer
}

var frames = sync.Pool{New: func() any { return new(Frame) }}

// NewFrame returns a Frame for one goroutine to use until Release.
func NewFrame() *Frame {
	f, _ := frames.Get().(*Frame)
	return f
}

// Release ends the use of f, and of every address that it gave.
func (f *Frame) Release() {
	clear(f.kept)
	f.kept, f.list = f.kept[:0], f.list[:0]
	frames.Put(f)
}

// Call calls fn and returns its result, a pointer.
func (f *Frame) Call(fn *Func, args ...uintptr) uintptr {
	return call(fn.addr, f.args[:copy(f.args[:len(args)], args)])
}

// Status calls fn and returns its result, an int.
func (f *Frame) Status(fn *Func, args ...uintptr) int32 { return int32(f.Call(fn, args...)) }

// Ref zeroes Out[i] and returns its address. A narrower result lands in the low
// bytes.
func (f *Frame) Ref(i int) uintptr { return f.RefTo(i, 0) }

// RefTo sets Out[i] and returns its address.
func (f *Frame) RefTo(i int, v uintptr) uintptr {
	f.Out[i] = v
	return uintptr(unsafe.Pointer(&f.Out[i]))
}

// Bytes returns the address of b.
func (f *Frame) Bytes(b []byte) uintptr { return Address(f, b) }

// Address returns the address of s.
func Address[T any](f *Frame, s []T) uintptr {
	p := unsafe.Pointer(unsafe.SliceData(s))
	f.kept = append(f.kept, p)
	return uintptr(p)
}

// String returns the address of a C string.
func (f *Frame) String(s string) uintptr { return f.Bytes(append([]byte(s), 0)) }

// Append adds a word to the Frame's one array.
func (f *Frame) Append(v uintptr) { f.list = append(f.list, v) }

// Array returns the address of the words that were appended, or 0 for none.
func (f *Frame) Array() uintptr {
	if len(f.list) == 0 {
		return 0
	}
	return Address(f, f.list)
}

// Memory returns n bytes at an address that C owns.
func Memory(addr uintptr, n int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&addr)), n)
}

// AddressOf returns where b starts. b must be memory that C owns, or that the
// caller keeps alive on the heap.
func AddressOf(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// GoString copies a C string.
func GoString(addr uintptr) string {
	if addr == 0 {
		return ""
	}
	n := 0
	for Memory(addr+uintptr(n), 1)[0] != 0 {
		n++
	}
	return string(Memory(addr, n))
}

// Text returns b up to its first zero.
func Text(b []byte) string {
	for i, c := range b {
		if c == 0 {
			return string(b[:i])
		}
	}
	return string(b)
}

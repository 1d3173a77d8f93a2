package gpu

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/driver"
)

// Kernel is a user's kernel, for one device.
type Kernel struct {
	device *Device
	name   string
	code   []byte

	mu     sync.Mutex
	loaded map[*Context]loadedKernel // nil once it is closed
}

type loadedKernel struct {
	module   driver.Module
	function driver.Function
	params   []int
	checked  bool // params is known
}

// Compile builds the kernel called name from source.
func Compile(d *Device, source, name string, options []string) (*Kernel, error) {
	c, err := d.Primary()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(append([]string{source, name}, options...), func(s string) bool { return s == "" || strings.Contains(s, "\x00") }) {
		return nil, fault.Invalid("a kernel's source, name or option is empty or holds a zero byte")
	}
	m, code, err := c.build(source, options)
	if err != nil {
		return nil, fmt.Errorf("compiling kernel %s for %v: %w", name, d, explain(sourceMarks, d, []byte(source), err))
	}
	return newKernel(c, m, code, name)
}

// Load takes the kernel called name from code that was compiled earlier.
func Load(d *Device, code []byte, name string) (*Kernel, error) {
	c, err := d.Primary()
	if err != nil {
		return nil, err
	}
	if len(code) == 0 || name == "" {
		return nil, fault.Invalid("a kernel's code or name is empty")
	}
	m, err := c.driver.Load(code)
	if err != nil {
		return nil, fmt.Errorf("loading kernel %s on %v: %w", name, d, explain(codeMarks, d, code, err))
	}
	return newKernel(c, m, slices.Clone(code), name)
}

func newKernel(c *Context, m driver.Module, code []byte, name string) (*Kernel, error) {
	k := &Kernel{device: c.device, name: name, code: code, loaded: map[*Context]loadedKernel{}}
	if err := k.adopt(c, m); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Kernel) adopt(c *Context, m driver.Module) error {
	f, err := c.driver.Function(m, k.name)
	if err != nil {
		_ = c.driver.Unload(m) // the first failure says more
		return fault.Invalid(`the code has no kernel called %s (in HIP and CUDA it must be extern "C"): %v`, k.name, err)
	}
	l := loadedKernel{module: m, function: f}
	l.params, l.checked = c.driver.Params(f, k.code, k.name)
	k.loaded[c] = l
	return nil
}

// in returns k as c has loaded it. k.mu is held.
func (k *Kernel) in(c *Context) (loadedKernel, error) {
	switch l, ok := k.loaded[c]; {
	case ok:
		return l, nil
	case k.loaded == nil:
		return l, fault.Invalid("kernel %s has been closed", k.name)
	case c.device != k.device:
		return l, fault.Invalid("kernel %s is for %v, but its slices are on %v", k.name, k.device, c.device)
	}
	m, err := c.driver.Load(k.code)
	if err == nil {
		err = k.adopt(c, m)
	}
	return k.loaded[c], err
}

// Arg is one argument of a launch.
type Arg struct {
	driver.Arg
	stream *Stream // of a slice
	err    error
}

// SliceArg passes the address of s.
func SliceArg[T any](s Slice[T]) Arg {
	b, err := BufferOf(s)
	return Arg{driver.Arg{Value: binary.LittleEndian.AppendUint64(nil, b.Addr), Pointer: true}, s.Stream(), err}
}

// ValueArg passes the bytes of v.
func ValueArg[T any](v T) Arg {
	if _, err := bytesFor[T](1); err != nil {
		return Arg{err: err}
	}
	if sizeOf[T]() == 0 {
		return Arg{err: fault.Invalid("%v has no size", reflect.TypeFor[T]())}
	}
	return Arg{Arg: driver.Arg{Value: elem.AsBytes([]T{v})}}
}

// Launch queues k on the stream of its slices. A zero in blocks or threads stands
// for 1, except in the first place, where no blocks means nothing to do.
func (k *Kernel) Launch(blocks, threads [3]int, shared int, args []Arg) error {
	if k == nil || k.device == nil {
		return fault.Invalid("the kernel is nil or did not come from Compile or Load")
	}
	launch := driver.Launch{Shared: shared}
	bad := shared < 0 || shared > math.MaxInt32 || threads[0] == 0
	for i := range blocks {
		bad = bad || min(blocks[i], threads[i]) < 0 || max(blocks[i], threads[i]) > math.MaxInt32
		launch.Blocks[i], launch.Threads[i] = max(blocks[i], 1), max(threads[i], 1)
	}
	if bad {
		return fault.Invalid("a grid of %v blocks of %v threads, with %d shared bytes", blocks, threads, shared)
	}
	q, err := k.streamOf(args)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	l, err := k.in(q.context)
	if err != nil {
		return err
	}
	if l.checked && len(args) != len(l.params) {
		return fault.Invalid("kernel %s takes %d arguments, not %d", k.name, len(l.params), len(args))
	}
	for i, arg := range args {
		if l.checked && l.params[i] != 0 && l.params[i] != len(arg.Value) {
			return fault.Invalid("argument %d has %d bytes, but that parameter of kernel %s has %d: C's int takes an int32, and its float a float32",
				i, len(arg.Value), k.name, l.params[i])
		}
		launch.Args = append(launch.Args, arg.Arg)
	}
	if blocks[0] == 0 {
		return nil
	}
	if err := q.count(q.context.driver.Launch(q.queue, l.function, &launch)); err != nil {
		return fmt.Errorf("launching kernel %s on %v: %w", k.name, k.device, err)
	}
	return nil
}

func (k *Kernel) streamOf(args []Arg) (q *Stream, err error) {
	for i, arg := range args {
		switch {
		case arg.err != nil:
			return nil, fmt.Errorf("argument %d of kernel %s: %w", i, k.name, arg.err)
		case arg.Value == nil:
			return nil, fault.Invalid("argument %d of kernel %s is nil", i, k.name)
		case q == nil:
			q = arg.stream
		case arg.stream != nil && (arg.stream.context != q.context || arg.stream.queue != q.queue):
			return nil, fault.Invalid("argument %d of kernel %s is on another stream than the slices before it: use On", i, k.name)
		}
	}
	if q == nil {
		return k.device.WrapStream(0)
	}
	return q, nil
}

// Close waits for the device's work and unloads k.
func (k *Kernel) Close() (err error) {
	if k == nil || k.device == nil {
		return fault.Invalid("the kernel is nil or did not come from Compile or Load")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loaded == nil {
		return fault.Invalid("kernel %s has already been closed", k.name)
	}
	for c, l := range k.loaded {
		if !c.removed.Load() {
			err = cmp.Or(err, c.driver.Unload(l.module))
		}
	}
	k.loaded = nil
	return err
}

package gpu

import (
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/cuda"
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/native"
	"github.com/gorun/gorun/internal/inuse"
)

// named is a context that has only a handle.
type named struct {
	driver.Context
	handle uintptr
}

func (n named) Handle() uintptr { return n.handle }

func TestContextMapAgreesInBothDirections(t *testing.T) {
	var m contextMap
	devices := []*Device{{}, {}}
	const each = 50
	var group sync.WaitGroup
	for range 4 { // all add the same handles
		group.Go(func() {
			for h := range uintptr(2 * each) {
				if c := m.add(&Context{device: devices[h%2], driver: named{handle: h}}); m.find(h) != c {
					t.Errorf("handle %d has two contexts", h)
				}
			}
		})
	}
	group.Wait()
	for _, c := range m.on(devices[0])[10:] {
		group.Go(func() {
			if !m.remove(c) || m.remove(c) {
				t.Errorf("context %d was not removed exactly once", c.Handle())
			}
		})
	}
	group.Wait()
	if a, b := len(m.on(devices[0])), len(m.on(devices[1])); a != 10 || b != each {
		t.Errorf("the devices have %d and %d contexts", a, b)
	}
	for h := range uintptr(2 * each) {
		listed := slices.ContainsFunc(m.on(devices[h%2]), func(c *Context) bool { return c.Handle() == h })
		if found := m.find(h) != nil; found != listed {
			t.Errorf("handle %d: found %v, listed %v", h, found, listed)
		}
	}
}

// stranger returns a context that gorun did not make. Only CUDA has such a thing:
// elsewhere it is the primary one under another handle.
func stranger(t *testing.T, c *Context) (*Context, uint64) {
	b := c.device.backend
	if b.name != "cuda" {
		base, err := c.driver.Alloc(64)
		must(t, err)
		t.Cleanup(func() { must(t, c.driver.Free(base)) })
		return b.contexts.add(newContext(c.device, named{c.driver, c.Handle() + 1})), base
	}
	name := os.Getenv(cuda.Variable)
	if name == "" {
		name = "libcuda.so.1"
	}
	lib, err := native.Open(name)
	must(t, err)
	var create, destroy, current native.Func
	must(t, lib.Bind(create.Named("cuCtxCreate_v2"), destroy.Named("cuCtxDestroy_v2"), current.Named("cuCtxGetCurrent")))
	runtime.LockOSThread()
	f := native.NewFrame()
	if status := f.Status(&create, f.Ref(0), 0, uintptr(c.device.ordinal)); status != 0 {
		t.Fatalf("cuCtxCreate: error %d", status)
	}
	handle := f.Out[0]
	t.Cleanup(func() {
		must(t, c.stream.Wait())
		if f.Call(&current, f.Ref(0)); f.Out[0] != handle {
			t.Errorf("the thread's context changed from %#x to %#x", handle, f.Out[0])
		}
		f.Call(&destroy, handle)
		runtime.UnlockOSThread()
	})
	base, err := b.driver.Adopt(c.device.ordinal, handle).Alloc(64)
	must(t, err)
	s, err := Wrap[float32](base, 16)
	must(t, err)
	if s.Context().Handle() != handle {
		t.Fatalf("Wrap found context %#x, want %#x", s.Context().Handle(), handle)
	}
	return s.Context(), base
}

type noMessages struct{}

func (noMessages) Owns(func(*contract.Buffer) bool) bool { return false }

func TestAnotherLibrarysContext(t *testing.T) {
	c := primary(t)
	other, base := stranger(t, c)
	if found, err := FindContext(other.Handle()); found != other || !slices.Equal(c.device.Contexts(), []*Context{c, other}) {
		t.Errorf("found %p (%v) and listed %v, want %p", found, err, c.device.Contexts(), other)
	}
	theirs, ours := contract.Buffer{Len: 8, Space: other.stream, Addr: base}, buffer(t, c, 8)
	upload(t, theirs, elem.AsBytes([]float32{1, 2}))
	must(t, reduce(other.stream, elem.Float32, elem.Sum, []contract.Buffer{theirs}, []contract.Buffer{theirs, theirs}))
	must(t, other.stream.Wait())
	if c.device.Driver() != "cuda" {
		c.peerAccess.Store(other, func() error { return nil })
	}
	must(t, c.stream.Copy(ours, theirs))
	if got := elem.FromBytes[float32](download(t, ours)); !slices.Equal(got, []float32{2, 4}) {
		t.Errorf("got %v", got)
	}

	rank := inuse.Join(0, noMessages{})
	defer rank.Leave()
	defer rank.Hold([]contract.Buffer{ours}).Release()
	there := rank.Hold([]contract.Buffer{theirs})
	want(t, "removing a context that a call uses", other.Remove(), fault.ErrInvalid)
	must(t, other.stream.Wait())
	there.Release()

	must(t, other.Remove())
	_, err := FindContext(other.Handle())
	want(t, "finding a removed context", err, fault.ErrInvalid)
	want(t, "its stream", other.stream.Wait(), fault.ErrInvalid)
	want(t, "removing it again", other.Remove(), fault.ErrInvalid)
	want(t, "removing the primary context", c.Remove(), fault.ErrInvalid)
	if got := c.device.Contexts(); !slices.Equal(got, []*Context{c}) {
		t.Errorf("the device still lists %v", got)
	}
}

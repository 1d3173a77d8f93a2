package device_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/gorun/gorun/device"
)

func counting(n int) []int32 {
	s := make([]int32, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}

func TestSliceSharesMemory(t *testing.T) {
	s := holding(t, pick(t, 0), counting(6)...)
	part := s.Slice(1, 5).Slice(1, 3)
	must(t, part.CopyFrom([]int32{20, 30}))
	expect(t, s, 0, 1, 20, 30, 4, 5)
	if part.Len() != 2 || part.Ptr() != s.Ptr()+8 {
		t.Errorf("%d elements at %#x, in a slice at %#x", part.Len(), part.Ptr(), s.Ptr())
	}
	for _, bounds := range [][2]int{{-1, 1}, {2, 1}, {0, 3}} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("Slice%v of 2 elements did not panic", bounds)
				}
			}()
			part.Slice(bounds[0], bounds[1])
		}()
	}
}

func TestEmptySlices(t *testing.T) {
	var zero device.Slice[float32]
	for _, s := range []device.Slice[float32]{zero, holding[float32](t, pick(t, 0)), holding[float32](t, pick(t, 0), 1).Slice(1, 1)} {
		must(t, errors.Join(s.Fill(1), s.CopyFrom(nil), s.CopyTo(nil), device.Copy(s, zero), device.Copy(zero, s)))
		want(t, "copying one element", s.CopyFrom([]float32{1}), device.ErrInvalid)
	}
	must(t, zero.Free())
	must(t, holding(t, pick(t, 0), struct{}{}, struct{}{}).Fill(struct{}{}))
}

func checkFill[T comparable](t *testing.T, d *device.Device, around, v T) {
	t.Run(fmt.Sprintf("%T=%v", v, v), func(t *testing.T) {
		for _, n := range []int{1, 2, 7, 100_003} {
			for lo := range 3 {
				host := slices.Repeat([]T{around}, lo+n+2)
				s := holding(t, d, host...)
				must(t, s.Slice(lo, lo+n).Fill(v))
				copy(host[lo:], slices.Repeat([]T{v}, n))
				expect(t, s, host...)
			}
		}
	})
}

func TestFillStoresExactlyItsRange(t *testing.T) {
	d := pick(t, 0)
	checkFill[uint8](t, d, 9, 200)
	checkFill[int16](t, d, 9, 0x1234)
	checkFill[float32](t, d, 9, 1.5)
	checkFill[float64](t, d, 9, 0)
	checkFill[float64](t, d, 9, math.Pi)
	checkFill[complex64](t, d, 9, 2+2i)
	checkFill(t, d, [3]byte{9}, [3]byte{1, 2, 3})
	checkFill(t, d, [4]byte{9}, [4]byte{1, 2, 3, 4})
}

func TestCopyIsLikeGos(t *testing.T) {
	const n = 100_000
	d := pick(t, 0)
	for _, c := range []struct{ dst, src, n int }{{0, n / 2, n / 2}, {1, 0, n - 1}, {0, 1, n - 1}, {5, 5, 10}} {
		host := counting(n)
		s := holding(t, d, host...)
		must(t, device.Copy(s.Slice(c.dst, c.dst+c.n), s.Slice(c.src, c.src+c.n)))
		copy(host[c.dst:], host[c.src:c.src+c.n])
		expect(t, s, host...)
	}
}

func TestCopyIsInOrderOnBothStreams(t *testing.T) {
	const n = 4 << 20
	for _, other := range []*device.Device{pick(t, 0), pick(t, 1)} {
		d := pick(t, 0)
		src, dst := holding(t, d, make([]int32, n)...).On(newStream(t, d)), holding(t, other, make([]int32, n)...).On(newStream(t, other))
		must(t, errors.Join(dst.Fill(1), src.Fill(2), device.Copy(dst, src), src.Fill(3)))
		expect(t, dst, slices.Repeat([]int32{2}, n)...)
		if other != d {
			want(t, "another device's stream", src.On(dst.Stream()).Fill(1), device.ErrInvalid)
		}
	}
}

func TestBadArguments(t *testing.T) {
	d := pick(t, 0)
	s := holding[int32](t, d, 1, 2, 3)
	for name, err := range map[string]error{
		"a negative length":  second(device.Alloc[int](d, -1)),
		"pointers":           second(device.Alloc[string](d, 1)),
		"no device":          second(device.Alloc[int](nil, 1)),
		"a long host slice":  s.CopyFrom(make([]int32, 4)),
		"a short host slice": s.CopyTo(make([]int32, 2)),
		"two lengths":        device.Copy(s.Slice(0, 1), s.Slice(1, 3)),
		"freeing the start":  s.Slice(0, 2).Free(),
		"freeing the end":    s.Slice(1, 3).Free(),
		"no function":        s.Map(nil),
	} {
		want(t, name, err, device.ErrInvalid)
	}
	expect(t, s, 1, 2, 3)
}

func TestOutOfMemoryLeavesTheDeviceUsable(t *testing.T) {
	d := pick(t, 0)
	want(t, "a petabyte", second(device.Alloc[byte](d, 1<<50)), device.ErrOutOfMemory)
	want(t, "a size that overflows", second(device.Alloc[float64](d, math.MaxInt/4)), device.ErrOutOfMemory)
	expect(t, holding(t, d, 1), 1)
}

func TestUseAfterFree(t *testing.T) {
	d := pick(t, 0)
	s, err := device.Alloc[int32](d, 4)
	must(t, err)
	part := s.Slice(1, 2)
	wrapped, err := device.Wrap[int32](s.Ptr(), 1)
	must(t, err)
	must(t, s.Free())
	next := holding[int32](t, d, 1, 2, 3, 4) // likely at the same address
	for name, err := range map[string]error{
		"Free":        s.Free(),
		"Fill":        part.Fill(0),
		"CopyFrom":    part.CopyFrom([]int32{0}),
		"CopyTo":      part.CopyTo([]int32{0}),
		"Copy into":   device.Copy(s, next),
		"Copy out of": device.Copy(next, s),
		"Map":         s.Map(func([]int32) {}),
		"a wrapper":   wrapped.Fill(0),
	} {
		want(t, name, err, device.ErrInvalid)
	}
	if part.Ptr() != 0 {
		t.Errorf("a freed slice gave the address %#x", part.Ptr())
	}
	expect(t, next, 1, 2, 3, 4)
}

func TestWrap(t *testing.T) {
	d := pick(t, 1)
	s := holding(t, d, make([]uint32, 1<<20)...)
	halves, err := device.Wrap[uint16](s.Ptr()+4, 3)
	must(t, err)
	must(t, halves.Fill(0xabcd))
	expect(t, s.Slice(0, 4), 0, 0xabcdabcd, 0xabcd, 0)
	if halves.Device() != d {
		t.Errorf("memory of %v was found on %v", d, halves.Device())
	}
	pinned, err := device.AllocHost[uint32](d, 1)
	must(t, err)
	for name, err := range map[string]error{
		"null":         second(device.Wrap[uint32](0, 1)),
		"Go's memory":  second(device.Wrap[int32](uintptr(unsafe.Pointer(&counting(1 << 20)[0])), 1)),
		"pinned":       second(device.Wrap[uint32](uintptr(unsafe.Pointer(&pinned[0])), 1)),
		"past the end": second(device.Wrap[uint32](s.Ptr()+4, 1<<20)),
		"misaligned":   second(device.Wrap[uint32](s.Ptr()+2, 1)),
	} {
		want(t, name, err, device.ErrInvalid)
	}
	must(t, device.FreeHost(d, pinned))
}

func TestMap(t *testing.T) {
	d := pick(t, 0)
	s := holding(t, d, counting(5)...)
	must(t, s.Slice(1, 2).Fill(10))
	err := s.Slice(1, 4).Map(slices.Reverse)
	if d.Driver() != "opencl" {
		want(t, "Map", err, errors.ErrUnsupported)
		return
	}
	must(t, err)
	expect(t, s, 0, 3, 2, 10, 4)
}

func TestPinnedMemory(t *testing.T) {
	const n = 1 << 18
	d := pick(t, 0)
	allocated, err := device.AllocHost[int32](d, n)
	must(t, err)
	if !slices.Equal(allocated, make([]int32, n)) {
		t.Error("AllocHost did not give zeros")
	}
	registered := counting(n + 1)[1:]
	must(t, device.Register(d, registered))
	runtime.GC()
	must(t, holding(t, d, registered...).CopyTo(allocated))
	must(t, holding(t, d, counting(n)...).CopyTo(registered))
	if !slices.Equal(allocated, counting(n + 1)[1:]) || !slices.Equal(registered, counting(n)) {
		t.Error("a copy through pinned memory differs")
	}
	for name, err := range map[string]error{
		"registering twice":       device.Register(d, registered[5:]),
		"registering pointers":    device.Register(d, []string{""}),
		"freeing the registered":  device.FreeHost(d, registered),
		"unregistering the other": device.Unregister(d, allocated),
		"freeing a part":          device.FreeHost(d, allocated[:1]),
	} {
		want(t, name, err, device.ErrInvalid)
	}
	must(t, errors.Join(device.FreeHost(d, allocated), device.Unregister(d, registered)))
	want(t, "a second FreeHost", device.FreeHost(d, allocated), device.ErrInvalid)
	want(t, "a second Unregister", device.Unregister(d, registered), device.ErrInvalid)
}

// The current device belongs to a thread, and these goroutines keep changing theirs.
func TestManyGoroutines(t *testing.T) {
	var group sync.WaitGroup
	for g := range 8 {
		d := pick(t, g)
		q := newStream(t, d)
		group.Go(func() {
			for round := range 10 {
				v, got := int32(100*g+round), make([]int32, 1000)
				s, err := device.Alloc[int32](d, len(got))
				if round%2 == 1 {
					s = s.On(q)
				}
				runtime.Gosched()
				at, _, locateErr := device.Locate(s.Ptr())
				if err = errors.Join(err, locateErr, s.Fill(v), s.CopyTo(got), s.Free()); err != nil || at != d || slices.Min(got) != v || slices.Max(got) != v {
					t.Errorf("on %v, found on %v: got %d for %d, error %v", d, at, got[0], v, err)
				}
			}
		})
	}
	group.Wait()
}

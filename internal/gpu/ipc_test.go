package gpu

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/test/gputest"
)

func allocationOf[T any](t *testing.T, s Slice[T]) Allocation {
	t.Helper()
	b, err := BufferOf(s)
	must(t, err)
	a, err := AllocationOf(b)
	must(t, err)
	return a
}

func TestAllocationIsNewAfterFree(t *testing.T) {
	c := primary(t)
	seen := map[Allocation]bool{}
	for range 8 {
		s, err := Alloc[int32](c.device, 1<<20)
		must(t, err)
		a := allocationOf(t, s.Slice(1000, 2000))
		if a != allocationOf(t, s) || a.Base != s.Address() || a.Size < 4<<20 || a.Context != c {
			t.Errorf("a part of the slice at %#x is in %+v", s.Address(), a)
		}
		if seen[a] {
			t.Errorf("%+v came twice", a)
		}
		seen[a] = true
		must(t, s.Free())
		_, err = AllocationOf(contract.Buffer{Len: 4, Space: c.stream, Addr: a.Base})
		want(t, "freed memory", err, fault.ErrInvalid)
	}
	_, err := AllocationOf(contract.Host(make([]byte, 4)))
	want(t, "host memory", err, fault.ErrInvalid)
}

func TestOnFree(t *testing.T) {
	s, err := Alloc[byte](primary(t).device, 100)
	must(t, err)
	a, b := allocationOf(t, s), contract.Buffer{Len: 1, Space: s.Stream(), Addr: s.Address()}
	calls := 0
	_, ok := a.OnFree(func() {
		calls++
		if now, err := AllocationOf(b); now != a {
			t.Errorf("the memory went before its watcher ran: %v", err)
		}
	})
	cancel, _ := a.OnFree(func() { t.Error("a cancelled watcher ran") })
	cancel()
	must(t, s.Free())
	want(t, "a second Free", s.Free(), fault.ErrInvalid)
	if _, late := a.OnFree(func() {}); !ok || late || calls != 1 {
		t.Errorf("accepted before Free: %v, after: %v; called %d times", ok, late, calls)
	}
}

func TestAnotherLibrarysMemory(t *testing.T) {
	c := primary(t)
	base, err := c.driver.Alloc(4096)
	must(t, err)
	s, err := Wrap[int32](base+8, 10)
	must(t, err)
	must(t, s.Fill(7))
	got := make([]int32, 10)
	must(t, s.CopyTo(got))
	if s.Context() != c || !slices.Equal(got, slices.Repeat([]int32{7}, 10)) {
		t.Errorf("got %v in context %p, want sevens in %p", got, s.Context(), c)
	}
	if _, ok := allocationOf(t, s).OnFree(func() {}); ok {
		t.Error("OnFree promised to see another library's free")
	}
	want(t, "Free", s.Free(), fault.ErrInvalid)
	must(t, c.driver.Free(base))
}

const handleVariable = "GORUN_TEST_HANDLE"

// A second process doubles the middle of our allocation.
func TestExportAndImport(t *testing.T) {
	c := primary(t)
	if text := os.Getenv(handleVariable); text != "" {
		var h []byte
		var offset uint64
		_, err := fmt.Sscanf(text, "%x %d", &h, &offset)
		must(t, err)
		base, err := c.Import(Handle(h))
		must(t, err)
		b := contract.Buffer{Len: 8, Space: c.stream, Addr: base + offset + 4}
		must(t, reduce(c.stream, elem.Float32, elem.Sum, []contract.Buffer{b}, []contract.Buffer{b, b}))
		must(t, cmp.Or(c.stream.Wait(), c.Unimport(base)))
		return
	}
	buffer(t, c, 16) // so that the next is not the first in its block
	b := buffer(t, c, 16)
	upload(t, b, elem.AsBytes([]float32{1, 2, 3, 4}))
	a, err := AllocationOf(b.Slice(4, 8))
	must(t, err)
	h, err := a.Export()
	if c.device.Driver() == "opencl" {
		if !errors.Is(err, contract.ErrRefused) || !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v, want a refusal as unsupported", err)
		}
		return
	}
	must(t, err)
	_, err = c.Import(h)
	want(t, "importing one's own handle", err, contract.ErrRefused)

	gputest.Rerun(t, []string{fmt.Sprintf("%s=%x %d", handleVariable, h, b.Addr-a.Base)}, "-test.run=^"+t.Name()+"$")
	if got := download(t, b); !bytes.Equal(got, elem.AsBytes([]float32{1, 4, 6, 4})) {
		t.Errorf("got %v", elem.FromBytes[float32](got))
	}
}

package gpu

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
)

func TestBufferOf(t *testing.T) {
	if b, err := BufferOf(Slice[int]{}); err != nil || b != (contract.Buffer{}) {
		t.Errorf("the zero Slice gave %+v, %v", b, err)
	}
	c := primary(t)
	s, err := Alloc[float64](c.device, 10)
	must(t, err)
	q, err := c.NewStream()
	must(t, err)
	part := s.On(q).Slice(2, 5)
	var b contract.Buffer
	if n := testing.AllocsPerRun(10, func() { b, err = BufferOf(part) }); n != 0 || err != nil {
		t.Errorf("%v allocations, error %v", n, err)
	}
	if b != (contract.Buffer{Len: 24, Space: q, Addr: s.Address() + 16}) {
		t.Errorf("got %+v", b)
	}
	must(t, q.Close())
	_, err = BufferOf(part)
	want(t, "a closed stream", err, fault.ErrInvalid)
	must(t, s.Free())
	_, err = BufferOf(s.Slice(0, 0))
	want(t, "freed memory", err, fault.ErrInvalid)
}

func TestCopyHoldsHostMemoryUntilWait(t *testing.T) {
	c := primary(t)
	b, host := buffer(t, c, 8), make([]byte, 4)
	must(t, c.stream.Copy(b, contract.Host([]byte("12345678"))))
	must(t, c.stream.Copy(contract.Host(host), b.Slice(2, 6)))
	before := len(c.stream.held.memory)
	must(t, c.stream.Wait())
	if after := len(c.stream.held.memory); before != 2 || after != 0 || string(host) != "3456" {
		t.Errorf("held %d buffers, then %d; copied %q", before, after, host)
	}
	want(t, "a short destination", c.stream.Copy(contract.Host(host), b), fault.ErrInvalid)
}

func TestBounceCopiesEveryPiece(t *testing.T) {
	c := primary(t)
	host := make([]byte, 2*bouncePiece+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(host)
	dst, src := buffer(t, c, len(host)), buffer(t, c, len(host))
	upload(t, src, host)
	must(t, c.stream.bounce(dst, src))
	if !bytes.Equal(download(t, dst), host) {
		t.Error("the copy differs")
	}
}

func TestStageIsPooled(t *testing.T) {
	c := primary(t)
	stage := func(n int) []byte {
		b, err := c.stream.Stage(n)
		must(t, err)
		if len(b) != n {
			t.Fatalf("asked for %d bytes, got %d", n, len(b))
		}
		return b
	}
	a, b := stage(5000), stage(5000)
	copy(a, "pinned")
	x := buffer(t, c, 6)
	must(t, cmp.Or(c.stream.Copy(x, contract.Host(a[:6])), c.stream.Copy(contract.Host(b), x), c.stream.Wait()))
	if &a[0] == &b[0] || string(b[:6]) != "pinned" {
		t.Errorf("%p came back in %p as %q", a, b, b[:6])
	}
	c.stream.Unstage(a[:1])
	c.stream.Unstage(a) // a second time must not lend it twice
	c.stream.Unstage(nil)
	again, fresh := stage(8192), stage(8192)
	if &again[0] != &a[0] || &fresh[0] == &a[0] {
		t.Errorf("returned %p, then got %p and %p", a, again, fresh)
	}
	for _, lent := range [][]byte{b, again, fresh, stage(0), stage(idleLoans/2 + 1)} {
		c.stream.Unstage(lent)
	}
	if p := &c.stages; len(p.lent) != 0 || p.idleBytes > idleLoans {
		t.Errorf("%d buffers still lent, %d bytes idle", len(p.lent), p.idleBytes)
	}
}

func TestAStreamIsQuietOnlyAfterAWait(t *testing.T) {
	c := primary(t)
	q := c.stream
	s, err := Alloc[int32](c.device, 4)
	must(t, err)
	b, err := BufferOf(s)
	must(t, err)
	works := map[string]func() error{
		"a copy":          func() error { return q.Copy(b.Slice(0, 8), b.Slice(8, 16)) },
		"a fill of bytes": func() error { return s.Fill(0) },
		"a fill of words": func() error { return s.Fill(1) },
		"a reduction":     func() error { return reduce(q, elem.Int32, elem.Sum, []contract.Buffer{b}, []contract.Buffer{b, b}) },
	}
	source := `extern "C" __global__ void idle(int *x) {}`
	if c.device.Driver() == "opencl" {
		source = `__kernel void idle(__global int *x) {}`
	}
	if os.Getenv("GORUN_NVRTC_LIBRARY") != "none" {
		k, err := Compile(c.device, source, "idle", nil)
		must(t, err)
		defer func() { must(t, k.Close()) }()
		works["a kernel"] = func() error { return k.Launch([3]int{1}, [3]int{1}, 0, []Arg{SliceArg(s)}) }
	}
	disclosed.Store(false)
	for name, work := range works {
		if must(t, work()); q.Quiet() {
			t.Errorf("quiet with %s queued", name)
		}
		if must(t, q.Wait()); !q.Quiet() {
			t.Errorf("not quiet once %s is over", name)
		}
	}
	other, err := c.NewStream()
	must(t, err)
	for name, tell := range map[string]func(){
		"Address":    func() { s.Address() },
		"Handle":     func() { q.Handle() },
		"Wrap":       func() { _, _ = Wrap[int32](b.Addr, 4) },
		"WrapStream": func() { _, _ = c.device.WrapStream(uintptr(other.queue)) },
	} {
		disclosed.Store(false)
		if tell(); q.Quiet() {
			t.Errorf("quiet after %s, though another library may be at work", name)
		}
	}
	must(t, other.Close())
	must(t, s.Free())
}

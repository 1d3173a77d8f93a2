package gpu

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/foreign"
	"github.com/gorun/gorun/internal/test/fakehip"
)

func vendorOf(t *testing.T, c *Context) *foreign.Library {
	if c.device.Driver() == "opencl" {
		t.Skip("this takes HIP or CUDA")
	}
	return foreign.Open(c.device.Driver(), c.device.ordinal, c.Handle())
}

func TestSmallSharedBuffersDoNotLeakOnTheStandIn(t *testing.T) {
	fakehip.Use(t, fakehip.Machine{Capacity: 8 << 20})
	c := primary(t)
	for range 10 {
		var pair [2]Slice[byte]
		for i := range pair {
			var err error
			pair[i], err = Alloc[byte](c.device, 64<<10)
			must(t, err)
			_, err = allocationOf(t, pair[i]).Export()
			must(t, err)
		}
		must(t, cmp.Or(pair[0].Free(), pair[1].Free()))
	}
	v := vendorOf(t, c)
	theirs, err := Wrap[byte](uint64(v.Alloc(100)), 100)
	must(t, err)
	_, err = allocationOf(t, theirs).Export()
	want(t, "exporting another library's small allocation", err, contract.ErrRefused)
	buffer(t, c, 7<<20)
}

func TestSlicesNeverShareMemory(t *testing.T) {
	c, r := primary(t), random(t)
	live := map[Slice[byte]]byte{}
	for step := range 200 {
		s, err := Alloc[byte](c.device, 1+r.IntN([]int{300, 600 << 10}[r.IntN(2)]))
		must(t, err)
		must(t, s.Fill(byte(step)))
		live[s] = byte(step)
		for s, value := range live {
			if step < 199 && r.IntN(20) > 0 {
				continue
			}
			got := make([]byte, s.n)
			must(t, s.CopyTo(got))
			if slices.Min(got) != value || slices.Max(got) != value {
				t.Fatalf("the %d bytes at %#x have been overwritten", s.n, s.addr)
			}
			must(t, cmp.Or(s.Fill(0xff), s.Free()))
			delete(live, s)
		}
	}
	if len(c.heap.open) != 0 {
		t.Errorf("slabs are left: %v", c.heap.open)
	}
}

func TestWaitBesideABlockingStream(t *testing.T) {
	c := primary(t)
	defer vendorOf(t, c).DirtyStream()()
	waited := make(chan error, 1)
	go func() { waited <- c.stream.Wait() }()
	select {
	case err := <-waited:
		must(t, err)
	case <-time.After(time.Minute):
		t.Error("Wait spins on the null stream")
	}
}

func TestAMarkIgnoresLaterWork(t *testing.T) {
	c := primary(t)
	b := buffer(t, c, 4)
	q, err := c.NewStream()
	must(t, err)
	must(t, q.fill(b, []byte{7}))
	e, err := q.Mark()
	must(t, err)
	release := func() {}
	if c.device.Driver() != "opencl" {
		release = vendorOf(t, c).Stall(uintptr(q.queue))
		later, err := q.Mark()
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		want(t, "waiting for a stalled stream", later.Wait(ctx), context.DeadlineExceeded)
		later.Release()
	}
	if e != nil {
		must(t, e.Wait(t.Context()))
		e.Release()
	}
	b.Space, err = q.Aside(contract.ToHost)
	must(t, err)
	if got := download(t, b); got[3] != 7 {
		t.Errorf("the work before the mark left %v", got)
	}
	release()
	must(t, q.Close())
}

func TestWrapTakesPooledAndManagedMemory(t *testing.T) {
	c := primary(t)
	v := vendorOf(t, c)
	const n = 100_000
	for _, addr := range []uintptr{v.AllocPooled(4 * n), v.AllocManaged(4 * n)} {
		s, err := Wrap[int32](uint64(addr)+4, n-1)
		must(t, err)
		got := make([]int32, n-1)
		must(t, cmp.Or(s.Fill(7), s.CopyTo(got)))
		if got[n-2] != 7 {
			t.Errorf("the last element is %d", got[n-2])
		}
		_, err = Wrap[int32](uint64(addr), 1<<40)
		want(t, "more than there is", err, fault.ErrInvalid)
		v.Free(addr)
	}
}

func TestWrapStreamRefusesStrangersOnTheStandIn(t *testing.T) {
	for rocm := 5; rocm <= 7; rocm++ {
		fakehip.Use(t, fakehip.Machine{ROCm: rocm, Devices: 2})
		q, err := primary(t).NewStream()
		must(t, err)
		other, err := Pick(1)
		must(t, err)
		_, err = other.WrapStream(q.Handle())
		want(t, "another device's stream", err, fault.ErrInvalid)
		_, err = other.WrapStream(0xbad0)
		want(t, "a bad handle", err, fault.ErrInvalid)
	}
}

func TestPartitionsDifferOnTheStandIn(t *testing.T) {
	fakehip.Use(t, fakehip.Machine{Devices: 2, Partitions: true})
	devices, err := Devices()
	must(t, err)
	if devices[0].info.UUID == devices[1].info.UUID {
		t.Errorf("both have the UUID %x", devices[0].info.UUID)
	}
}

func TestLostWritesAreNoticedOnTheStandIn(t *testing.T) {
	fakehip.Use(t, fakehip.Machine{Devices: 2, Lossy: true})
	d, err := Pick(1)
	must(t, err)
	other, err := d.Primary()
	must(t, err)
	both := []contract.Buffer{buffer(t, primary(t), 8), buffer(t, other, 8)}
	err = reduce(both[0].Space, elem.Float32, elem.Sum, both, both)
	want(t, "a sum", err, contract.ErrRefused)
	want(t, "its cause", err, ErrLostWrites)
}

func TestChoiceOfDriverOnTheStandIn(t *testing.T) {
	// CUDA is played by a backend that has one card.
	card := &backend{name: "cuda"}
	card.devices = []*Device{{info: driver.Info{Name: "a card"}, backend: card}}
	choose := func(m fakehip.Machine, mask string) (taken, said string) {
		fakehip.Use(t, m)
		t.Setenv("HIP_VISIBLE_DEVICES", mask)
		t.Setenv("GORUN_DEVICE", "")
		t.Setenv("GORUN_CUDA_LIBRARY", t.Name())
		vendors()[0].backend()
		backends.loaded[[2]string{"cuda", t.Name()}] = card
		log, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
		must(t, err)
		defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
		os.Stderr = log
		taken = primaryDriver(t) + " " + primaryDriver(t)
		text, err := os.ReadFile(log.Name())
		must(t, cmp.Or(err, log.Close()))
		return taken, string(text)
	}
	if taken, said := choose(fakehip.Machine{}, "0"); taken != "hip hip" || said != "" {
		t.Errorf("with two cards it took %s, and said %q", taken, said)
	}
	if taken, said := choose(fakehip.Machine{Integrated: true}, "0"); taken != "cuda cuda" || said != "" {
		t.Errorf("beside an integrated GPU it took %s, and said %q", taken, said)
	}
	if taken, said := choose(fakehip.Machine{}, "none"); taken != "cuda cuda" || strings.Count(said, "hip did not start") != 1 ||
		!strings.Contains(said, "GORUN_DEVICE=hip gorun doctor") {
		t.Errorf("when HIP failed it took %s, and said %q", taken, said)
	}
}

func primaryDriver(t *testing.T) string {
	d, err := Pick(0)
	must(t, err)
	return d.Driver()
}

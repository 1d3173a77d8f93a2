package gpuipc

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/gpu"
	"github.com/gorun/gorun/internal/gpu/foreign"
	"github.com/gorun/gorun/internal/test/fakehip"
)

const (
	ownerVariable = "GPUIPC_TEST_OWNER"
	buffers, size = 3, 1000
)

// TestMain lets the test binary be the peer: it prints a key for each of its
// buffers, of which number i is full of i, and lives until its input ends.
func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	rma := New(contract.Job{Rank: 1}, func(int, []byte) {})
	for i := range buffers {
		s := must(gpu.Alloc[byte](must(gpu.Pick(0)), 2<<20)).Slice(size, 2*size)
		must(0, errors.Join(s.Fill(byte(i)), s.Stream().Wait()))
		key, _ := rma.Register(nil, must(gpu.BufferOf(s)))
		must(os.Stdout.Write(key))
	}
	must(0, os.Stdout.Close())
	must(io.ReadAll(os.Stdin))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// peer is rank 0's view of such a process.
type peer struct {
	*RMA
	t    *testing.T
	keys [buffers][]byte
	near contract.Buffer
	sent chan []byte
}

func startPeer(t *testing.T, capacity string) *peer {
	defaults(t)
	return startPeerOn(t, fakehip.Machine{}, capacity)
}

func startPeerOn(t *testing.T, m fakehip.Machine, capacity string) *peer {
	fakehip.Use(t, m)
	t.Setenv(cacheVariable, capacity)
	owner := exec.Command(must(os.Executable()))
	owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"=1"), os.Stderr
	input, output := must(owner.StdinPipe()), must(owner.StdoutPipe())
	must(0, owner.Start())
	p := &peer{t: t, sent: make(chan []byte, 1)}
	p.RMA = New(contract.Job{Rank: 0}, func(_ int, note []byte) { p.sent <- note })
	t.Cleanup(func() {
		if err := errors.Join(p.Close(), input.Close(), owner.Wait()); err != nil {
			t.Error(err)
		}
		p.expectOpen(0)
	})
	for i := range p.keys {
		p.keys[i] = make([]byte, keySize)
		must(io.ReadFull(output, p.keys[i]))
	}
	p.near = must(gpu.BufferOf(must(gpu.Alloc[byte](must(gpu.Pick(0)), size))))
	return p
}

func (p *peer) expectOpen(n int) {
	p.t.Helper()
	if _, mappings, _ := p.Stats(); mappings.Entries != n {
		p.t.Errorf("%d mappings are open, not %d", mappings.Entries, n)
	}
}

func (p *peer) expectFull(b contract.Buffer, of byte) {
	p.t.Helper()
	got := make([]byte, b.Len)
	if err := errors.Join(b.Space.Copy(contract.Host(got), b), b.Space.Wait()); err != nil || bytes.Count(got, []byte{of}) != size {
		p.t.Errorf("the buffer is not full of %d: %v", of, err)
	}
}

func TestEvictionSparesAMappingInUse(t *testing.T) {
	p := startPeer(t, "1")
	held, mapping, err := p.Map(1, p.keys[0], size, p.near)
	must(0, err)
	for _, i := range []byte{1, 2, 2} {
		must(0, p.Get(1, p.keys[i], 0, p.near))
		p.expectFull(p.near, i)
	}
	if _, got, _ := p.Stats(); got != (CacheStats{Hits: 1, Misses: 3, Evictions: 2, Entries: 2}) {
		t.Errorf("the receive cache reports %+v", got)
	}
	p.expectFull(held, 0)
	mapping.Unmap()
	p.expectOpen(1)
	must(0, p.Close())
	if _, err := gpu.AllocationOf(held); err == nil {
		t.Error("the driver still has the evicted mapping")
	}
}

func TestRecallIsAnsweredOnceTheMappingIsClosed(t *testing.T) {
	p := startPeer(t, "on")
	held, mapping, err := p.Map(1, p.keys[1], size, p.near)
	must(0, err)
	k, _ := parseKey(p.keys[1])
	go p.Noted(1, k.block.append([]byte{noteRecall}))
	p.expectFull(held, 1)
	if len(p.sent) > 0 {
		t.Error("the recall was answered while the mapping was in use")
	}
	mapping.Unmap()
	if answer := <-p.sent; !bytes.Equal(answer, k.block.append([]byte{noteReturned})) {
		t.Errorf("the answer is %x", answer)
	}
	p.expectOpen(0)
}

func TestBadKeysAreRefused(t *testing.T) {
	p := startPeer(t, "on")
	damaged := bytes.Clone(p.keys[0])
	damaged[keySize-1] = 0
	must(0, p.Get(1, p.keys[2], 0, p.near))
	for what, err := range map[string]error{
		"past the end":     p.Get(1, p.keys[1], 2<<20-size, p.near),
		"before the start": p.Put(1, p.keys[1], -1, p.near),
		"a short key":      p.Get(1, p.keys[1][1:], 0, p.near),
		"a damaged handle": p.Get(1, damaged, 0, p.near),
		"host memory":      p.Get(1, p.keys[1], 0, contract.Host(make([]byte, 1))),
	} {
		if !errors.Is(err, contract.ErrRefused) {
			t.Errorf("%s: %v", what, err)
		}
	}
	p.Forget(1)
	p.expectOpen(0)
}

// To close a mapping waits for all of the GPU's streams.
func TestAPeersFreeHoldsUpNoOtherCall(t *testing.T) {
	p := startPeer(t, "on")
	must(0, p.Get(1, p.keys[0], 0, p.near))
	side := must(gpu.StreamOf(p.near).Context().NewStream())
	release := foreign.Open("hip", 0, 0).Stall(side.Handle())
	defer time.AfterFunc(time.Minute, release).Stop()
	k, _ := parseKey(p.keys[0])
	go p.Noted(1, k.block.append([]byte{noteRecall}))
	for open := 1; open > 0; time.Sleep(time.Millisecond) {
		_, mappings, _ := p.Stats()
		open = mappings.Entries
	}
	must(0, p.Get(1, p.keys[1], 0, p.near))
	if len(p.sent) > 0 {
		t.Error("the call waited for the long kernel")
	}
	release()
	<-p.sent
}

func TestRefusalsAreTriedAgain(t *testing.T) {
	defaults(t)
	p := startPeerOn(t, fakehip.Machine{RefuseGet: 1, RefuseOpen: 3}, "on")
	for _, key := range p.keys { // the driver is asked twice for the first, and not for the others
		if err := p.Get(1, key, 0, p.near); !errors.Is(err, contract.ErrRefused) {
			t.Errorf("got %v, want a refusal", err)
		}
		p.mappings.openers[1].until = time.Now().Add(time.Hour)
	}
	p.mappings.openers[1].until = time.Now()
	must(0, p.Get(1, p.keys[0], 0, p.near))
}

func TestARefusalIsAnErrorIfIPCIsRequired(t *testing.T) {
	defaults(t)
	t.Setenv(ipcVariable, "require")
	p := startPeerOn(t, fakehip.Machine{RefuseGet: fakehip.Always}, "on")
	if err := p.Get(1, p.keys[0], 0, p.near); err == nil || errors.Is(err, contract.ErrRefused) {
		t.Errorf("got %v, want an error that staging does not mend", err)
	}
}

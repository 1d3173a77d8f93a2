package window_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/diag/report"
	"github.com/gorun/gorun/internal/diag/trace"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/test/settings"
	"github.com/gorun/gorun/internal/testjob"
)

// These tests look at how calls travel. Those of what they do are in package comm.

// fromOrigin runs origin on rank 0 of two, with a window of n elements on rank 1.
func fromOrigin(t *testing.T, plan fabric.Plan, n int, origin func(context.Context, *comm.Window[int64], *fabric.Fabric) error) {
	t.Helper()
	var first *fabric.Fabric
	testjob.RunAltered(t, plan, func(all []*fabric.Fabric) { first = all[0] }, func(ctx context.Context, c *comm.Comm) error {
		w, err := comm.NewWindow[int64](ctx, c, n*c.Rank())
		if err == nil && c.Rank() == 0 {
			err = origin(ctx, w, first)
		}
		if err != nil {
			return err
		}
		return w.Close(ctx)
	})
}

func withValve(t *testing.T) (fabric.Plan, *testjob.Valve) {
	plan, v := settings.Named(t, "heap-apart").Plan(t, 2), new(testjob.Valve)
	plan.Adjust = func(config *engine.Config) {
		if config.Rank == 0 {
			v.Link = config.Routes[1].Link
			config.Routes[0].Link, config.Routes[1].Link = v, v
		}
	}
	return plan, v
}

func expect(ctx context.Context, w *comm.Window[int64], want int64) error {
	got, err := comm.FetchAdd(ctx, w, 0, 1, 0)
	if err == nil && got != want {
		return fmt.Errorf("the element is %d, want %d", got, want)
	}
	return err
}

func TestUpdatesTravelInBatchesWithoutGarbage(t *testing.T) {
	const updates = 10_000
	plan, v := withValve(t)
	fromOrigin(t, plan, 1, func(ctx context.Context, w *comm.Window[int64], _ *fabric.Fabric) (err error) {
		garbage := testing.AllocsPerRun(updates-1, func() {
			err = errors.Join(err, comm.Accumulate(ctx, w, []int64{1}, comm.Sum, 1, 0))
		})
		if frames := v.Frames.Load(); frames > updates/10 || garbage > 0 {
			t.Errorf("%d updates took %d frames, and %v allocations each", updates, frames, garbage)
		}
		return errors.Join(err, expect(ctx, w, updates))
	})
}

func TestOriginWaitsForAStalledTarget(t *testing.T) {
	const n = 4096
	plan, v := withValve(t)
	fromOrigin(t, plan, n, func(ctx context.Context, w *comm.Window[int64], _ *fabric.Fabric) error {
		v.Shut.Store(true)
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		ones, accepted := slices.Repeat([]int64{1}, n), int64(0)
		for ; accepted*n*8 < 8<<20; accepted++ {
			if err := comm.Accumulate(brief, w, ones, comm.Sum, 1, 0); err != nil {
				break
			}
		}
		if brief.Err() == nil {
			t.Errorf("the origin has taken %d bytes that cannot leave", accepted*n*8)
		}
		for _, call := range []func(context.Context) error{w.Flush, func(ctx context.Context) error { return w.Get(ctx, ones, 1, 0) }} {
			brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
			if err := call(brief); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a wait for the target gave %v", err)
			}
			cancel()
		}
		v.Open()
		err := expect(ctx, w, accepted)
		if ones[0] != 1 {
			t.Error("a Get has filled its buffer after it returned")
		}
		return err
	})
}

func TestFetchAddOutlastsItsContextAndIsReported(t *testing.T) {
	plan, v := withValve(t)
	fromOrigin(t, plan, 1, func(ctx context.Context, w *comm.Window[int64], f *fabric.Fabric) error {
		v.Shut.Store(true)
		brief, cancel := context.WithCancel(ctx)
		go func() {
			defer v.Open()
			defer cancel()
			s := f.Engine.Snapshot()
			for ; len(s.Waits) == 0; s = f.Engine.Snapshot() {
				time.Sleep(time.Millisecond)
			}
			s.Describe()
			job := report.Job{Ranks: []report.Rank{{Stage: report.Answered, Snapshot: s}, {Stage: report.Stopped}}}
			if text := job.String(); !strings.Contains(text, "FetchAdd at rank 1 on world/NewWindow#1\n") {
				t.Errorf("the hang report is:\n%s", text)
			}
		}()
		_, err := comm.FetchAdd(brief, w, 1, 1, 0)
		return errors.Join(err, expect(ctx, w, 1))
	})
}

// card counts the copies of an RMA, and can refuse them.
type card struct {
	contract.RMA
	refuses bool
	copies  int
}

func (c *card) run(copy func() error) error {
	if c.refuses {
		return contract.ErrRefused
	}
	err := copy()
	if err == nil {
		c.copies++
	}
	return err
}

func (c *card) Get(peer int, key []byte, offset int, dst contract.Buffer) error {
	return c.run(func() error { return c.RMA.Get(peer, key, offset, dst) })
}

func (c *card) Put(peer int, key []byte, offset int, src contract.Buffer) error {
	return c.run(func() error { return c.RMA.Put(peer, key, offset, src) })
}

func TestGetAndPutUseTheCard(t *testing.T) {
	const n = 50_000
	for refuses, copies := range map[bool]int{false: 3, true: 0} {
		plan, c := settings.Named(t, "rdma").Plan(t, 2), &card{refuses: refuses}
		plan.Adjust = func(config *engine.Config) {
			if config.Rank == 0 {
				c.RMA, config.Routes[1].Host = config.Routes[1].Host, c
			}
		}
		fromOrigin(t, plan, n, func(ctx context.Context, w *comm.Window[int64], _ *fabric.Fabric) error {
			want, long, short := slices.Repeat([]int64{3}, n), make([]int64, n), make([]int64, 2)
			err := errors.Join(w.Put(ctx, []int64{1}, 1, 0), w.Put(ctx, want, 1, 0), w.Put(ctx, []int64{5}, 1, 1),
				w.Get(ctx, long, 1, 0), w.Get(ctx, short, 1, 0))
			want[1] = 5
			if !slices.Equal(long, want) || !slices.Equal(short, want[:2]) || c.copies != copies {
				t.Errorf("got %v… and %v in %d copies, want %v… in %d", long[:3], short, c.copies, want[:3], copies)
			}
			return err
		})
	}
}

func TestCallsAreRecorded(t *testing.T) {
	var recorder *trace.Recorder
	testjob.RunAltered(t, settings.Named(t, "heap-apart").Plan(t, 2), func(all []*fabric.Fabric) {
		recorder = trace.NewRecorder(trace.Wish{Stats: true, Timeline: true}, 2)
		all[0].Engine.Recorder = recorder
	}, func(ctx context.Context, c *comm.Comm) error {
		w, err := comm.NewWindow[int64](ctx, c, 4)
		if err != nil {
			return err
		}
		_, err = comm.FetchAdd(ctx, w, 1, 1, 3)
		return errors.Join(err, w.Put(ctx, make([]int64, 2), c.Rank(), 0), w.Get(ctx, make([]int64, 1), 1, 2), w.Flush(ctx), w.Close(ctx))
	})
	var got []string
	for _, e := range recorder.Take()[0].Events[1:5] {
		got = append(got, fmt.Sprint(e.Call, " ", e.Bytes, " ", e.Peer, " ", e.Path))
	}
	if want := []string{"FetchAdd 8 1 tcp", "Put 16 0 self", "Get 8 1 tcp", "Flush 0 -1 "}; !slices.Equal(got, want) {
		t.Errorf("recorded %q, want %q", got, want)
	}
}

// ledger is an allocator that tells of each Free.
type ledger struct {
	contract.Allocator
	freed chan struct{}
}

func (l ledger) Free(b []byte) error {
	l.freed <- struct{}{}
	return l.Allocator.Free(b)
}

func TestAbandonedPartIsFreedWithoutACallOfItsHolders(t *testing.T) {
	settings.Each(t, func(t *testing.T, s settings.Setting) {
		freed, used, over := make(chan struct{}), make(chan struct{}), make(chan struct{})
		testjob.RunAltered(t, s.Plan(t, 2), func(all []*fabric.Fabric) {
			all[0].Allocator = ledger{all[0].Allocator, freed}
		}, func(ctx context.Context, c *comm.Comm) error {
			w, err := comm.NewWindow[int64](ctx, c, 1)
			if err != nil {
				return err
			}
			if c.Rank() == 1 {
				err = w.Get(ctx, make([]int64, 1), 0, 0)
				close(used)
				defer close(over)
				select {
				case <-freed:
				case <-ctx.Done():
					t.Error("the part was never freed")
				}
				return err
			}
			<-used
			ended, cancel := context.WithCancel(ctx)
			cancel()
			if err := w.Close(ended); !errors.Is(err, context.Canceled) {
				t.Errorf("Close gave %v", err)
			}
			<-over
			return nil
		})
	})
}

func TestFramesServeWhereAPartCannotBeAttached(t *testing.T) {
	const n = 20_000
	plan := settings.Named(t, "shm").Plan(t, 2)
	plan.Adjust = func(config *engine.Config) {
		if config.Rank == 0 {
			config.Routes[1].Host = struct{ contract.RMA }{config.Routes[1].Host}
		}
	}
	fromOrigin(t, plan, n, func(ctx context.Context, w *comm.Window[int64], _ *fabric.Fabric) error {
		want, got := slices.Repeat([]int64{3}, n), make([]int64, n)
		err := errors.Join(w.Put(ctx, want, 1, 0), w.Get(ctx, got, 1, 0))
		if w.Part(1) != nil || !slices.Equal(got, want) {
			t.Errorf("got %v…, and %d elements in place", got[:3], len(w.Part(1)))
		}
		return errors.Join(err, expect(ctx, w, 3))
	})
}

func TestRevokeEndsAWaitForAnAnswer(t *testing.T) {
	plan, v := withValve(t)
	testjob.Run(t, plan, func(ctx context.Context, c *comm.Comm) error {
		w, err := comm.NewWindow[int64](ctx, c, 1)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			v.Shut.Store(true)
			defer v.Open()
			time.AfterFunc(20*time.Millisecond, func() { c.Revoke(errors.New("enough")) })
			if _, err := comm.FetchAdd(ctx, w, 1, 1, 0); !errors.Is(err, comm.ErrRevoked) {
				t.Errorf("FetchAdd gave %v", err)
			}
		}
		if err := w.Close(ctx); !errors.Is(err, comm.ErrRevoked) {
			t.Errorf("Close gave %v", err)
		}
		return nil
	})
}

// stalling is a context that holds a call up once that has been admitted, as a long copy or a busy
// processor would.
type stalling struct {
	context.Context //nolint:containedctx // it is one
	until           func()
}

func (s stalling) Err() error {
	s.until()
	return nil
}

// A rank that has left the job frees its part without waiting long for its holders.
func TestACallThatOutlastsItsTargetFails(t *testing.T) {
	for name, call := range map[string]func(context.Context, *comm.Window[int64]) error{
		"Get": func(ctx context.Context, w *comm.Window[int64]) error { return w.Get(ctx, make([]int64, 1), 1, 0) },
		"Put": func(ctx context.Context, w *comm.Window[int64]) error { return w.Put(ctx, []int64{1}, 1, 0) },
		"Accumulate": func(ctx context.Context, w *comm.Window[int64]) error {
			return comm.Accumulate(ctx, w, []int64{1}, comm.Sum, 1, 0)
		},
		"FetchAdd": func(ctx context.Context, w *comm.Window[int64]) error { return expect(ctx, w, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			testjob.Run(t, settings.Named(t, "heap").Plan(t, 2), func(ctx context.Context, c *comm.Comm) error {
				w, err := comm.NewWindow[int64](ctx, c, 1)
				if err != nil {
					return err
				}
				if c.Rank() == 1 {
					return comm.Barrier(ctx, c)
				}
				err = call(stalling{ctx, func() {
					if err := comm.Barrier(ctx, c); err != nil {
						t.Error(err)
					}
					_, _ = comm.Recv[int](ctx, c, nil, 1, 0) // it fails when rank 1 has left
				}}, w)
				if !errors.Is(err, comm.ErrRankGone) {
					t.Errorf("got %v", err)
				}
				return nil
			})
		})
	}
}

func TestAnAbandonedGetKeepsNoPart(t *testing.T) {
	plan, v := withValve(t)
	testjob.Run(t, plan, func(ctx context.Context, c *comm.Comm) error {
		w, err := comm.NewWindow[int64](ctx, c, 1000)
		if err != nil {
			return err
		}
		if c.Rank() == 1 {
			return errors.Join(w.Close(ctx), comm.Barrier(ctx, c))
		}
		part := weak.Make(&w.Part(0)[0])
		v.Shut.Store(true)
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		if err := w.Get(brief, make([]int64, 1), 1, 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Get gave %v", err)
		}
		v.Open()
		err = w.Close(ctx)
		runtime.GC()
		if part.Value() != nil {
			t.Error("the part of the closed window is still reachable")
		}
		return errors.Join(err, comm.Barrier(ctx, c))
	})
}

package fabric

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/engine"
)

// MaxInProcess is the most ranks that one process runs. Each keeps a route to every other.
const MaxInProcess = 1024

// ErrGoexit is the failure of a rank whose goroutine exited without returning.
var ErrGoexit = errors.New("its goroutine exited without returning")

// Run runs the ranks of one process, each in a goroutine that joins, calls body and leaves. It
// returns their failures, the earliest first, which ends the others' context.
func Run[World io.Closer](ctx context.Context, fabrics []*Fabric, join func(context.Context) (World, error), body func(context.Context, World) error) (failures []error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var running sync.WaitGroup
	for rank, f := range fabrics {
		var crashed atomic.Bool
		memory := &remains{Allocator: f.Allocator, crashed: &crashed}
		f.Allocator = memory
		defer memory.free()
		fail := func(err error) {
			if err == nil || crashed.Load() {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			failures = append(failures, fmt.Errorf("rank %d failed: %w", rank, err))
			cancel()
		}
		f.End = func(_ bool, code int, cause string) {
			fail(fmt.Errorf("it aborted with status %d: %s", code, cause))
			runtime.Goexit()
		}
		running.Go(func() {
			world, err := join(With(ctx, f))
			if err != nil {
				fail(errors.Join(err, f.Close()))
				return
			}
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			f.crash = func() {
				crashed.Store(true)
				if session, ok := f.session.(*localSession); ok {
					session.crashed.Store(true) // or its Close would report that the rank left in good order
				}
				f.Engine.Crash(func() {
					for _, other := range fabrics {
						other.Engine.Exited(engine.Exit{Rank: rank, Crashed: true})
					}
				})
				stop()
				// The others must not wait for the rank's deferred functions, which may be waiting for them.
				go func() { _ = world.Close() }()
			}
			err = ErrGoexit
			defer func() {
				if value := recover(); value != nil {
					err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
				}
				fail(err) // before leaving, which makes other ranks fail
				fail(world.Close())
			}()
			err = body(ctx, world)
		})
	}
	running.Wait()
	return failures
}

// remains keeps what a rank frees after its crash until the job ends. A killed process frees nothing, and its
// peers go on using its memory until they learn of its death.
type remains struct {
	contract.Allocator
	crashed *atomic.Bool

	mu    sync.Mutex
	kept  [][]byte
	ended bool
}

func (r *remains) Free(b []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended || !r.crashed.Load() {
		return r.Allocator.Free(b)
	}
	r.kept = append(r.kept, b)
	return nil
}

func (r *remains) free() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.kept {
		_ = r.Allocator.Free(b) // the errors of a rank that has crashed are not seen
	}
	r.kept, r.ended = nil, true
}

// ErrCrash, as the cause of comm's Abort, has it call Crash. That is how commtest gets at a rank's Fabric.
var ErrCrash = errors.New("commtest.Crash was called")

// Crash ends the rank as a kill would, and does not return.
func (f *Fabric) Crash() {
	if f.crash != nil {
		f.crash()
		runtime.Goexit()
	}
	if self, err := os.FindProcess(os.Getpid()); err == nil && self.Kill() == nil {
		select {}
	}
	os.Exit(1)
}

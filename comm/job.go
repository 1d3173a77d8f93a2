package comm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/inuse"
)

// job is what all the communicators of a rank share.
type job struct {
	*fabric.Fabric
	localRank, localSize int
	uses                 *inuse.Rank
	windows              sync.Map // those that are open, as keys

	membership struct {
		sync.RWMutex
		left bool
	}
}

// alloc returns shared memory, unless this rank has left the job.
func (j *job) alloc(bytes int) ([]byte, error) {
	j.membership.RLock()
	defer j.membership.RUnlock()
	if j.membership.left {
		return nil, engine.ErrClosed
	}
	return j.Allocator.Alloc(bytes)
}

func (j *job) leave() error {
	j.membership.Lock()
	j.membership.left = true
	j.membership.Unlock()
	j.sendBatches()
	defer j.uses.Leave()
	return j.Close()
}

// Init joins the job that this process was started in, and returns the communicator of all
// its ranks (MPI_Init). Started without a launcher, a program is a job of one rank. Closing
// the world leaves the job. ctx bounds only the joining.
func Init(ctx context.Context) (*Comm, error) {
	if ctx == nil {
		return nil, failure(nil, "Init", errNilContext)
	}
	f, err := fabric.Join(ctx)
	if err != nil {
		return nil, err
	}
	j, world := &job{Fabric: f}, f.Engine.World()
	j.localRank, j.localSize = f.Local(world.Group().Rank())
	j.uses = inuse.Join(world.Group().Rank(), f.Engine)
	return j.newComm(world, coll.NewLayout(world.Group(), &f.Resources)), nil
}

// Main joins the job, calls run and leaves the job. An error or a panic ends this rank with a
// status that is not 0. gorun then ends the others, except under --keep-going. It is an error too
// if run returns before an Isend has been matched, since that message is lost.
//
// When gorun ends the job, for a failure or for --timeout, the context of run ends, and run has
// the time of --grace to return. A signal that gorun passes on, such as Ctrl-C, does not end it.
func Main(run func(ctx context.Context, world *Comm) error) {
	world, err := Init(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "gorun:", err)
		os.Exit(1)
	}
	returned := false
	defer func() {
		if value := recover(); value != nil {
			world.job.End(false, 1, fmt.Sprintf("panic: %v\n\n%s", value, debug.Stack()))
		} else if !returned {
			world.job.End(false, 1, "its goroutine exited without returning")
		}
	}()
	err = run(world.job.Context(), world)
	if err == nil {
		err = world.closeCleanly()
	}
	returned = true
	if err != nil {
		world.job.End(false, 1, err.Error())
	}
}

// closeCleanly closes the world, and fails if that has lost a message.
func (c *Comm) closeCleanly() error { return cmp.Or(c.Close(), c.job.Engine.Dropped()) }

// Abort ends the whole job with the given exit status, and has cause printed
// (MPI_Abort). It does not return. A status outside 0 to 255 becomes 1.
func (c *Comm) Abort(code int, cause error) {
	text := causeText(cause)
	if code < 0 || code > 255 {
		code = 1
	}
	if !c.valid() {
		fmt.Fprintln(os.Stderr, "gorun: abort:", text)
		os.Exit(code)
	}
	if errors.Is(cause, fabric.ErrCrash) {
		c.job.Crash()
	}
	c.job.End(true, code, text)
}

package torture

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/testjob"
)

// These tests force orders of events that the random ones meet seldom or never.

func pair() fabric.Plan { return fabric.Plan{HostOf: []int{0, 0}} }

// patiently bounds a body that would otherwise hang.
func patiently(body testjob.Body) testjob.Body {
	return func(ctx context.Context, world *comm.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, *patience)
		defer cancel()
		return body(ctx, world)
	}
}

func TestWorkFailsWhereAPeerCouldNotStartIt(t *testing.T) {
	started := make(chan struct{})
	testjob.Run(t, pair(), patiently(func(ctx context.Context, world *comm.Comm) error {
		c, err := world.Dup(ctx)
		if err != nil {
			return err
		}
		if world.Rank() == 1 {
			work := c.Start(ctx, comm.Barrier)
			close(started)
			_, err := work.Wait(ctx)
			return errors.Join(blames(err, comm.ErrRankGone, 0), comm.Barrier(ctx, world))
		}
		<-started
		ended, cancel := context.WithCancel(ctx)
		cancel()
		if err := comm.Barrier(ended, c); !errors.Is(err, context.Canceled) {
			return unexpected(err, "a canceled barrier")
		}
		if _, err := c.Start(ctx, comm.Barrier).Wait(ctx); err == nil {
			return errors.New("work ran on a communicator that has failed")
		}
		return comm.Barrier(ctx, world)
	}))
}

func TestSendsHeldAtTheCapAdvanceWhileTheirRankComputes(t *testing.T) {
	const messages = 4
	plan, sent, received := pair(), make(chan struct{}), make(chan struct{})
	plan.Adjust = func(config *engine.Config) { config.RendezvousCap = 1 }
	testjob.Run(t, plan, patiently(func(ctx context.Context, world *comm.Comm) error {
		buf := make([]byte, 20_000)
		if world.Rank() == 1 {
			defer close(received)
			<-sent
			for range messages {
				if _, err := comm.Recv(ctx, world, buf, 0, 0); err != nil {
					return err
				}
			}
			return nil
		}
		var requests []*comm.Request
		for range messages {
			requests = append(requests, comm.Isend(context.Background(), world, buf, 1, 0))
		}
		close(sent)
		<-received
		return comm.WaitAll(ctx, requests...)
	}))
}

func TestAMessageToOneselfOutlivesTheOtherRanks(t *testing.T) {
	plan, valve := pair(), new(testjob.Valve)
	plan.Adjust = func(config *engine.Config) {
		if config.Rank == 0 {
			valve.Link = config.Routes[0].Link
			config.Routes[0].Link, config.Routes[1].Link = valve, valve
		}
	}
	testjob.Run(t, plan, patiently(func(ctx context.Context, world *comm.Comm) error {
		if world.Rank() == 1 {
			return nil
		}
		buf := make([]uint32, 5)
		if _, err := comm.Recv(ctx, world, buf, 1, 0); !errors.Is(err, comm.ErrRankGone) {
			return unexpected(err, "ErrRankGone")
		}
		valve.Shut.Store(true)
		send := comm.Isend(ctx, world, fill(make([]uint32, 5), 7), 0, 0)
		receive := comm.Irecv(ctx, world, buf, comm.AnySource, 0)
		valve.Open()
		if err := comm.WaitAll(ctx, send, receive); err != nil {
			return err
		}
		_, err := comm.Recv(ctx, world, buf, comm.AnySource, 0)
		return errors.Join(holds(buf, 7, 5), blames(err, comm.ErrRankGone, 1))
	}))
}

// puttingRMA leaves the whole copy to the sender, whose valve shuts when it is done.
type puttingRMA struct {
	contract.RMA
	shut *atomic.Bool
}

func (puttingRMA) Divide(int, []byte, contract.Buffer, bool) int { return 0 }

func (m puttingRMA) Put(peer int, key []byte, offset int, src contract.Buffer) error {
	m.shut.Store(true)
	return m.RMA.Put(peer, key, offset, src)
}

func TestAPutMessageOutlivesItsSenderThoughTheReceiverStalls(t *testing.T) {
	const length, stall = 50_000, 1300 * time.Millisecond // longer than Close waits for a goodbye
	plan, valve := pair(), new(testjob.Valve)
	plan.Adjust = func(config *engine.Config) {
		route := &config.Routes[1-config.Rank]
		if route.Host = (puttingRMA{route.Host, &valve.Shut}); config.Rank == 0 {
			valve.Link = route.Link
			config.Routes[0].Link, config.Routes[1].Link = valve, valve
		}
	}
	testjob.Run(t, plan, patiently(func(ctx context.Context, world *comm.Comm) error {
		buf := make([]uint32, length)
		if world.Rank() == 0 {
			err := comm.Send(ctx, world, fill(buf, 7), 1, 0)
			time.AfterFunc(stall, valve.Open)
			return err
		}
		if _, err := comm.Recv(ctx, world, buf, 0, 0); err != nil {
			return unexpected(err, "the message of a send that returned")
		}
		return holds(buf, 7, length)
	}))
}

// bereftMapper finds rank 2 dead, as when that has done its own part and is then killed.
type bereftMapper struct{ contract.HostMapper }

func (m bereftMapper) Get(peer int, key []byte, offset int, dst contract.Buffer) error {
	if peer == 2 {
		return fault.ErrRankGone
	}
	return m.HostMapper.Get(peer, key, offset, dst)
}

func TestACollectiveNamesTheRankThatDiedUnderACopy(t *testing.T) {
	testjob.RunAltered(t, fabric.Plan{HostOf: make([]int, 3), Table: coll.Shrunk()}, func(fabrics []*fabric.Fabric) {
		fabrics[0].Resources.Host = bereftMapper{fabrics[0].Resources.Host}
	}, func(ctx context.Context, world *comm.Comm) error {
		err := comm.Scatter(ctx, world, make([]byte, 2000), make([]byte, 6000), 2)
		if err := blames(err, comm.ErrRankGone, 2); err != nil {
			t.Errorf("rank %d: %v", world.Rank(), err)
		}
		return nil
	})
}

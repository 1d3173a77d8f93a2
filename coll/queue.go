package coll

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/coll/internal/node"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/spare"
)

// queue holds a communicator's non-blocking collectives, which run one after another. One that is small,
// or a single segment in shared memory, never waits: it begins its opening, and whichever goroutine of the
// rank next waits for anything takes it further. Any other gets a goroutine when its turn comes.
type queue struct {
	group *Group
	busy  atomic.Bool    // pending is not empty
	last  *engine.Handle // of the latest; it belongs to whoever is between Begin and End

	mu      sync.Mutex
	pending []*request        // the first is under way
	polled  bool              // the engine calls Progress
	fusion  collective.Fusion // what the first request has been lent
	hasLent bool
}

type request struct {
	queue   *queue
	ctx     context.Context //nolint:containedctx // it outlasts the call that started it
	call    collective.Call
	seq     uint64
	ended   func(err error) error
	request *engine.Request

	attempt  attempt
	arrived  bool               // it waits for other ranks
	pipeline node.Pipeline      // its Segment is set once the ranks have agreed on one
	stop     context.CancelFunc // set once it has a goroutine
	cause    error              // why it is to be given up

	// Of one in device memory:
	events [2]contract.Event // the earlier work on its buffers
	lent   bool              // the first request may be working on it
}

// spareRequests are zero. Whoever may outlast a request knows it only by its number.
var spareRequests = sync.Pool{New: func() any { return new(request) }}

// Start queues a collective of one step, between Begin and End. ended is called when that is over,
// on any goroutine, and returns the error for the handle.
func (g *Group) Start(ctx context.Context, call *collective.Call, ended func(err error) error) *engine.Handle {
	q, seq := &g.queue, g.count.Load()
	r, _ := spareRequests.Get().(*request)
	r.queue, r.ctx, r.seq, r.ended = q, ctx, seq, ended
	r.call = *call
	if g.invalid != nil {
		r.call.Invalid = g.invalid
	}
	if g.Load != nil {
		g.Load.note(call, g.all.Self)
	}
	if r.call.Invalid == nil && r.call.Dst.Space != nil {
		r.call.Invalid = r.detach()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	r.request, q.last = g.context.Begin(ctx, func(cause error) { q.cancel(seq, cause) })
	q.pending = append(q.pending, r)
	if len(q.pending) == 1 {
		q.busy.Store(true)
		q.advance()
	}
	return q.last
}

// drain waits until a busy queue is empty, or returns why a later collective cannot run.
func (q *queue) drain(ctx context.Context) error {
	if _, over := q.last.Wait(ctx); !over {
		return ctx.Err()
	}
	return q.group.context.Revocation(q.group.count.Load()) // the last may have been given up before its turn
}

// advance runs the requests in order as far as it can without waiting, and reports whether the first
// is left waiting for other ranks. The caller holds mu.
func (q *queue) advance() bool {
	for len(q.pending) > 0 && q.pending[0].stop == nil {
		r := q.pending[0]
		over, err := r.poll()
		switch {
		case over:
			q.retire(0, err)
		case r.arrived:
			if !q.polled {
				q.polled = true
				q.group.context.Poll(q)
			}
			return true
		}
	}
	return false
}

// poll is scope.run for a step that need not wait, and hands any other to a goroutine.
func (r *request) poll() (over bool, err error) {
	s, a := &r.queue.group.all, &r.attempt
	if r.pipeline.Segment > 0 {
		return r.pollPipeline()
	}
	if !r.arrived {
		if err := r.begin(); err != nil || !r.arrived {
			return err != nil, err
		}
	}
	ctx := r.ctx
	if r.cause != nil {
		ctx = cancelled
	}
	if over, err := s.open(ctx, false, &r.call, a); !over || err != nil {
		return over, r.explain(err)
	}
	r.arrived = false
	if a.plan.algorithm == Pipelined && s.verdict.agreed() {
		r.pipeline.Segment = a.plan.segment()
		return false, nil
	}
	again, err := s.finish(r.ctx, &r.call, a)
	return !again, err
}

// cancelled stands in for the context of a request that has been given up.
var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// explain returns why r was given up, if that is what err comes from.
func (r *request) explain(err error) error {
	if r.cause != nil && errors.Is(err, context.Canceled) {
		return r.cause
	}
	return err
}

// begin either writes the post of an opening, or starts a goroutine.
func (r *request) begin() error {
	g := r.queue.group
	s, a := &g.all, &r.attempt
	if r.call.First().Space != nil {
		r.spawn()
		return nil
	}
	if err := cmp.Or(r.cause, g.admit(r.ctx, &r.call, r.seq)); err != nil {
		return err
	}
	s.plan(&r.call, a)
	// A longer call makes up for waking a thread. So do rounds of messages, if they can then use a spare core.
	oneSegment := a.plan.algorithm == Pipelined && r.call.Length <= len(s.Ranks)*a.plan.segment()
	if s.node == nil && g.context.Engine().HasSpareCore() || a.plan.algorithm != Small && !oneSegment {
		s.deregister(a)
		r.spawn()
		return nil
	}
	s.post(&r.call, a)
	r.arrived = true
	return nil
}

func (r *request) pollPipeline() (over bool, err error) {
	s := &r.queue.group.all
	for {
		if r.arrived {
			passed, err := s.node.TestSync()
			if !passed || err != nil {
				return passed, err
			}
		}
		if s.node.Advance(&r.call, &r.pipeline) {
			s.divide(&r.call)
			return true, nil
		}
		r.arrived = true
	}
}

func (r *request) spawn() {
	q := r.queue
	ctx, stop := context.WithCancel(r.ctx)
	r.stop = stop
	go func() {
		spare.Stack()
		err := awaitEvents(ctx, r.events[:])
		if err == nil && r.call.Invalid == nil && r.call.Dst.Space != nil {
			q.offer()
		}
		if err == nil {
			err = q.group.step(ctx, &r.call, r.seq)
		}
		stop()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.retire(0, r.explain(err))
		q.takeBack()
		q.advance()
	}()
}

// retire ends the request at an index of pending.
func (q *queue) retire(index int, err error) {
	r := q.pending[index]
	if index == 0 && len(q.pending) > 1 {
		q.pending[0], q.pending = nil, q.pending[1:]
	} else {
		q.pending = slices.Delete(q.pending, index, index+1)
	}
	releaseEvents(r.events[:])
	if err != nil {
		q.group.conclude(r.seq, err)
	}
	q.busy.Store(len(q.pending) > 0)
	r.request.Finish(r.ended(err))
	*r = request{}
	spareRequests.Put(r)
}

// cancel gives up the request with a number, unless it is too late.
func (q *queue) cancel(seq uint64, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	index, found := slices.BinarySearchFunc(q.pending, seq, func(other *request, seq uint64) int { return cmp.Compare(other.seq, seq) })
	if !found {
		return
	}
	r := q.pending[index]
	r.cause = cmp.Or(r.cause, cause)
	switch {
	case r.lent:
	case index > 0:
		q.retire(index, cause)
	case r.stop != nil:
		r.stop()
	default:
		q.advance()
	}
}

// Progress implements engine.Task.
func (q *queue) Progress() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.polled = q.advance()
	return !q.polled
}

// Overdue implements engine.Task. A round of messages has asked its own peers.
func (q *queue) Overdue() {
	for _, rank := range q.group.host.Ranks {
		q.group.context.Ask(rank)
	}
}

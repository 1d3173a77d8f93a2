package coll

import (
	"context"
	"errors"

	"github.com/gorun/gorun/coll/internal/node"
	"github.com/gorun/gorun/coll/internal/p2p"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/spare"
	"github.com/gorun/gorun/internal/vec"
)

// scope is some ranks that run steps together: all of a communicator's, or those of one of its hosts.
type scope struct {
	p2p.Group
	group     *Group
	placement placement
	node      *node.Group // nil unless the ranks are of one host and share memory
	lane      *p2p.Group  // nil unless they are of several
	sticky    traits      // what earlier steps in host memory have shown

	// The outcome of the last opening.
	verdict verdict
	posts   [][]byte // by member
	record  []byte

	handover attempt // the second opening of a host, which hands the record on

	lengths []int
	vector  collective.Vector
}

func (s *scope) init(g *Group, ranks []int, self, hosts int) {
	s.Group, s.group = p2p.Group{Context: g.context, Ranks: ranks, Self: self, Seq: &g.seq}, g
	s.posts = make([][]byte, len(ranks))
	s.placement = placement{ranks: len(ranks), hosts: hosts, fewest: g.layout.fewest, even: g.layout.even, devices: g.Device != nil}
}

func (s *scope) close() {
	if s.node != nil {
		s.node.Close()
		s.node = nil
	}
	if s.lane != nil {
		s.lane.Close()
	}
	s.Close()
	spare.Leave(&s.record)
}

// attempt is a rank's side of a step's opening. A step may open more than once.
type attempt struct {
	header
	tally
	stage  stage
	vector bool
	whole  bool   // the posts are just the inputs, so the opening is the whole step
	keys   []byte // for a zero-copy algorithm
}

// run is the way of every step: choose, post, meet, and then finish or begin again.
func (s *scope) run(ctx context.Context, call *collective.Call) error {
	var a attempt
	for {
		s.plan(call, &a)
		if a.plan.algorithm != OnDevice && call.First().Space != nil {
			if err := call.AwaitDevices(nil); err != nil {
				return err
			}
			if stagedWhole(call, a.plan) {
				return s.throughHost(ctx, call, call.Length)
			}
		}
		s.post(call, &a)
		again := false
		_, err := s.open(ctx, true, call, &a)
		if err == nil {
			again, err = s.finish(ctx, call, &a)
		}
		s.deregister(&a)
		if !again {
			return err
		}
	}
}

// plan fills in a, which keeps what earlier attempts have shown of the other ranks.
func (s *scope) plan(call *collective.Call, a *attempt) {
	a.describe(call)
	a.stage, a.vector, a.keys = prepared, call.Vector != nil, nil
	var f facts
	f.pattern, f.vector, f.traits, f.longest, f.size = call.Pattern, a.vector, a.traits&^(terse|fusing), call.Length, call.Length
	f.narrowAverage = call.Average && call.Type.Size() == 2
	if a.vector {
		s.measure(call, a, &f)
	} else if call.Pattern.Splits() {
		f.size *= len(s.Ranks)
	}
	switch t := s.group.Table; {
	case f.longest == 0:
	case !a.vector && f.longest < min(t.Mapped, t.SingleCopy) && call.Dst.Space == nil && call.Src.Space == nil:
		f.traits |= onHost | s.sticky // short blocks are copied, so it does not matter where they lie
	default:
		f.traits |= s.traitsOf(call, f.longest)
	}
	a.plan = choose(s.group.Table, &s.placement, &f)
	if a.plan.algorithm.zeroCopy() && !lacksLengths(call) && !s.register(call, a) {
		f.traits |= private | refused
		a.plan = choose(s.group.Table, &s.placement, &f)
	}
	a.traits = f.traits
	a.whole = a.plan.algorithm == Small && !a.vector && !lacksLengths(call)
}

// register makes the keys for a zero-copy algorithm, or reports false.
func (s *scope) register(call *collective.Call, a *attempt) (registered bool) {
	mapper := contract.Mapper(s.group.Host)
	if a.plan.algorithm == OnDevice {
		mapper = s.group.Device
	}
	a.keys, registered = s.node.Register(call, mapper)
	return registered
}

// deregister ends the use of the keys that plan has made, if any.
func (s *scope) deregister(a *attempt) {
	if a.keys != nil {
		s.node.Deregister()
	}
}

// traitsOf returns those of this rank's buffers.
func (s *scope) traitsOf(call *collective.Call, longest int) (t traits) {
	if call.InPlace(s.Self) {
		t = inPlace
	}
	switch first := call.First(); {
	case first.Len == 0:
		return t
	case call.Fusion != nil:
		return t | onDevice | private | fusing
	case first.Space != nil:
		return t | onDevice | private
	case call.Combine != nil, // a rank that panics cannot wait for the others to leave its buffers
		s.node != nil && longest >= s.group.Table.Mapped && !s.mappable(call):
		t |= private
	}
	return t | onHost | s.sticky
}

func (s *scope) mappable(call *collective.Call) bool {
	for buf := range call.Buffers() {
		if !s.group.Host.Mappable(buf.Bytes()) {
			return false
		}
	}
	return true
}

// post writes what goes with this rank's header.
func (s *scope) post(call *collective.Call, a *attempt) {
	if a.whole {
		vec.Copy(s.reserve(a, call.Src.Len), call.Src.Bytes())
		return
	}
	lengths, small := s.lengthsSize(call), a.plan.algorithm == Small
	switch {
	case lengths > 0 && lengths > s.placement.room(s.group.Table, call.Pattern):
		a.traits |= terse
		s.reserve(a, 0)
	case a.keys != nil:
		copy(s.reserve(a, len(a.keys)), a.keys)
	case small && a.vector:
		node.PackSmall(s.reserve(a, node.SmallSize(call, s.Self)), call, s.Self)
	case small:
		vec.Copy(s.postLengths(s.reserve(a, lengths+call.Src.Len), call), call.Src.Bytes())
	case lengths > 0:
		s.postLengths(s.reserve(a, lengths), call)
	default:
		s.reserve(a, 0)
	}
	if a.plan.algorithm == Pipelined && !startsLate(call, a.plan) {
		s.node.StartPipelined(call, a.plan.segment())
	}
}

// startsLate reports whether an opening only brings the lengths that a plan needs for its start.
func startsLate(call *collective.Call, p plan) bool {
	return lacksLengths(call) && (p.algorithm.zeroCopy() || p.algorithm == Pipelined && call.Vector == nil)
}

// finish follows an opening. It reports whether the ranks are to open again, which all of them then do.
func (s *scope) finish(ctx context.Context, call *collective.Call, a *attempt) (again bool, err error) {
	if a.whole && s.verdict.agreed() {
		s.group.ran |= 1 << Small
		s.finishSmall(call)
		s.divide(call)
		s.reclaimSlot(a)
		return false, nil
	}
	return s.proceed(ctx, call, a)
}

// proceed is finish where there is more to do than to read the posts.
func (s *scope) proceed(ctx context.Context, call *collective.Call, a *attempt) (again bool, err error) {
	v := &s.verdict
	a.traits, a.longest = a.traits|v.traits, max(a.longest, v.longest)
	switch {
	case !v.odd.set && v.balance != 0:
		return false, s.explain(ctx, call)
	case !v.agreed():
		err := v.err(call)
		return err == nil, err
	}
	chosen := v.plan
	if lacksLengths(call) {
		again := startsLate(call, chosen) || a.traits&terse != 0
		if err := s.learnLengths(ctx, call, a.traits&terse != 0); err != nil || again {
			return err == nil, err
		}
	}
	if v.small {
		s.deliverSmallBlocks(call, a.plan.algorithm == Small)
	}
	if chosen == (plan{}) {
		return false, nil
	}
	if v.common&fusing != 0 && chosen.algorithm != Alone {
		lentNow := s.group.queue.lend()
		if chosen.algorithm != OnDevice {
			if packed, err := s.runPacked(ctx, call); packed || err != nil {
				return false, err
			}
		} else if lentNow {
			return true, nil // to post the keys of the lent calls too
		}
	}
	s.group.ran |= 1 << chosen.algorithm
	err = s.execute(ctx, call, chosen, a)
	if err == nil && chosen.algorithm != Widened && chosen.algorithm != Alone {
		s.divide(call)
	}
	if err != nil && chosen.algorithm.zeroCopy() && errors.Is(err, contract.ErrRefused) {
		if chosen.algorithm == SingleCopy {
			s.sticky |= refused
		}
		a.traits |= private | refused
		return true, nil
	}
	return false, err
}

// divide turns a sum in host memory into an average, if the call wants one.
func (s *scope) divide(call *collective.Call) {
	if call.Average && call.Dst.Plain() {
		vec.Divide(call.Type.Kind(), call.Dst.Bytes(), len(s.Ranks))
	}
}

// execute runs the algorithm that all ranks have agreed on.
func (s *scope) execute(ctx context.Context, call *collective.Call, p plan, a *attempt) error {
	switch algorithm := p.algorithm; {
	case algorithm == Small:
		s.finishSmall(call)
		return nil
	case algorithm == Pipelined:
		return s.node.Finish(ctx, s.group.seq, call, &node.Pipeline{Segment: p.segment(), Longest: max(call.Length, int(a.longest))})
	case algorithm == Mapped:
		return s.node.Mapped(call, s.posts, a.traits&inPlace != 0)
	case algorithm == SingleCopy:
		return s.node.SingleCopy(call, s.posts)
	case algorithm == OnDevice:
		return s.node.OnDevice(call, s.posts, s.group.Device)
	case algorithm == DeviceLanes:
		return s.reduceInDeviceLanes(ctx, call, p.segment())
	case algorithm == Widened:
		return s.averageWidened(ctx, call, p.segment())
	case algorithm == Staged:
		return s.throughHost(ctx, call, min(p.segment(), call.Length))
	case algorithm == Alone:
		return collective.Copy(call.In(0), call.Out(0))
	case p.lanes > 0 && call.Pattern == collective.Allgather:
		return s.allgatherInLanes(ctx, call, p, max(call.Length, int(a.longest)))
	case p.lanes > 0:
		return s.pipelineInLanes(ctx, call, p)
	case algorithm == Direct && call.Pattern.Reduces():
		return s.ReduceInOrder(ctx, call, p.segment())
	case algorithm == Direct:
		return s.Direct(ctx, call)
	case algorithm == Relay:
		return s.relay(ctx, call)
	case call.Pattern == collective.Bcast:
		return s.Bcast(ctx, call.First().Bytes(), call.Root, algorithm == Halving)
	}
	return s.Scan(ctx, call)
}

func (s *scope) finishSmall(call *collective.Call) {
	switch {
	case call.Pattern == collective.Barrier || call.Length == 0:
	case !call.Pattern.Reduces():
		node.CopySmall(call, s.posts, s.Self)
	case s.placement.hosts == 1:
		node.ReduceSmall(call, s.posts, s.Self)
	case call.Pattern.Scans():
		p2p.ScanLocally(call, s.posts[:call.Inputs(s.Self, len(s.Ranks))])
	default:
		copy(call.Dst.Bytes(), s.posts[0])
	}
}

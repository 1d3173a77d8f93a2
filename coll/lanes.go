package coll

import (
	"context"
	"errors"

	"github.com/gorun/gorun/coll/internal/p2p"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/spare"
	"github.com/gorun/gorun/internal/vec"
)

// Across hosts, the ranks that have the same place on their hosts form a lane. The data is cut into a
// share for each lane, so that a host talks through several cores and connections at once. A host with
// more ranks than there are lanes has the others help only within the host.

// onHost runs a step among this host's ranks, on behalf of one across hosts.
func (s *scope) onHost(ctx context.Context, of, step *collective.Call) error {
	host := s.group.host
	step.Name, step.Type, step.Op = of.Name, of.Type, of.Op
	err := host.run(ctx, step)
	host.forgetVector()
	if isDisagreement(err) {
		return errors.Unwrap(err) // the other hosts do not know of it
	}
	return err
}

// shareOnHost gives each lane's share, which its rank on this host has, to all the others or to a root.
func (s *scope) shareOnHost(ctx context.Context, of *collective.Call, root, lanes int, own []byte, share func(lane int) []byte) error {
	host := s.group.host
	step := collective.Call{Pattern: collective.Allgather, Vector: host.emptyVector()}
	if root != p2p.Everyone {
		step.Pattern, step.Root = collective.Gather, root
	}
	for member := range host.Ranks {
		if member < lanes && step.Receives(host.Self) {
			step.Vector.Dst[member] = contract.Host(share(member))
		}
		if step.Receives(member) {
			step.Vector.Src[member] = contract.Host(own)
		}
	}
	return s.onHost(ctx, of, &step)
}

// relay takes short blocks to the lane of their receivers, along that to their host, and on to
// those that are in no lane. So only one leg uses the network.
func (s *scope) relay(ctx context.Context, call *collective.Call) error {
	if !s.placement.relaysInLanes() || call.Pattern == collective.Allgather {
		return s.Relay(ctx, call, p2p.Leg{Within: &s.Group, Next: func(rank int) int { return rank }})
	}
	layout, host := s.group.layout, s.group.host
	legs := append(make([]p2p.Leg, 0, 3), p2p.Leg{Within: &host.Group, Next: func(rank int) int { return layout.place[rank] % layout.fewest }})
	if host.Self < layout.fewest {
		legs = append(legs, p2p.Leg{Within: s.lane, Next: func(rank int) int { return layout.hostOf[rank] }})
	}
	if len(host.Ranks) > layout.fewest {
		legs = append(legs, p2p.Leg{Within: &host.Group, Next: func(rank int) int { return layout.place[rank] }})
	}
	return s.Relay(ctx, call, legs...)
}

// allgatherInLanes has each lane gather the blocks of its own ranks, and of those that its ranks stand for.
// It takes a segment of every block at a time, so that their packed copy stays in the cache.
func (s *scope) allgatherInLanes(ctx context.Context, call *collective.Call, p plan, longest int) error {
	hosts, host, lanes := s.group.layout.hosts, s.group.host, int(p.lanes)
	room := spare.Borrow(len(s.Ranks) * min(p.segment(), longest))
	defer spare.Return(room)
	// The segments are packed by lane, then by host, then by place.
	packed, starts := make([][]byte, len(s.Ranks)), make([]int, lanes*len(hosts)+1)
	share := func(lane int) []byte { return (*room)[starts[lane*len(hosts)]:starts[(lane+1)*len(hosts)]] }

	for at := 0; at < longest; at += p.segment() {
		end := 0
		for i := range len(starts) - 1 {
			ranks := hosts[i%len(hosts)]
			for place := i / len(hosts); place < len(ranks); place += lanes {
				n := len(collective.Segment(call.InBytes(ranks[place]), at, p.segment()))
				packed[ranks[place]], end = (*room)[end:end+n], end+n
			}
			starts[i+1] = end
		}

		v := host.emptyVector()
		v.Src[host.Self%lanes] = contract.Host(collective.Segment(call.OutBytes(s.Self), at, p.segment()))
		for place := host.Self; host.Self < lanes && place < len(host.Ranks); place += lanes {
			v.Dst[place] = contract.Host(packed[host.Ranks[place]])
		}
		err := s.onHost(ctx, call, &collective.Call{Pattern: collective.Alltoall, Vector: v})
		var own []byte
		if err == nil && host.Self < lanes {
			own = share(host.Self)
			err = s.lane.Allgather(ctx, *room, 0, func(i int) int { return starts[host.Self*len(hosts)+i] })
		}
		if err == nil {
			err = s.shareOnHost(ctx, call, p2p.Everyone, lanes, own, share)
		}
		if err != nil {
			return err
		}
		for rank, segment := range packed {
			vec.Copy(collective.Segment(call.InBytes(rank), at, p.segment()), segment)
		}
	}
	return nil
}

// pipeline is a broadcast or a reduction in lanes. Each segment passes three stages: within the hosts,
// between them, and within them again. While one segment travels, the ranks work on the next and the last.
type pipeline struct {
	*scope
	ctx  context.Context //nolint:containedctx // a pipeline lasts for one call
	call collective.Call

	lanes, segment int // a segment has a share for each lane
	halving        bool
	home           int    // the root's host
	room           []byte // for this rank's share of three segments, if its result has no place for them
	offsets        []int

	before, after int // the next segment for the first stage and the third
	travelling    int
	err           error
}

func (s *scope) pipelineInLanes(ctx context.Context, call *collective.Call, chosen plan) error {
	p := &pipeline{
		scope: s, ctx: ctx, call: *call, lanes: int(chosen.lanes), halving: chosen.algorithm == Halving,
		segment: int(chosen.lanes) * chosen.segment(), home: s.group.layout.hostOf[call.Root],
	}
	if !p.hasResult() {
		room := spare.Borrow(3 * min(chosen.segment(), call.Length))
		defer spare.Return(room)
		p.room = *room
	}
	s.lane.Meanwhile = func() { p.workOnHost() }
	defer func() { s.lane.Meanwhile = nil }()

	for p.travelling = -1; p.travelling <= p.segments() && p.err == nil; p.travelling++ {
		real := p.travelling >= 0 && p.travelling < p.segments()
		if real && s.group.host.Self < p.lanes {
			p.fail(p.betweenHosts(p.travelling))
		}
		for p.workOnHost() {
		}
		if real && call.Pattern == collective.ReduceScatter && p.err == nil {
			p.fail(p.deal(p.travelling))
		}
	}
	return p.err
}

func (p *pipeline) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *pipeline) segments() int { return (p.call.Length + p.segment - 1) / p.segment }

// workOnHost runs the next stage within the host that is due, and reports false if none is.
func (p *pipeline) workOnHost() bool {
	switch {
	case p.err != nil:
		return false
	case p.before <= p.travelling+1 && p.before < p.segments():
		p.fail(p.firstStage(p.before))
		p.before++
	case p.after < p.travelling:
		p.fail(p.lastStage(p.after))
		p.after++
	default:
		return false
	}
	return true
}

// hasResult reports whether this rank has a buffer for the whole result.
func (p *pipeline) hasResult() bool {
	return p.call.Pattern == collective.Bcast || p.call.Pattern != collective.ReduceScatter && p.call.Receives(p.Self)
}

// bounds returns those of a lane's share of segment k. A lane beyond the last has an empty one.
func (p *pipeline) bounds(k, lane int) (lo, hi int) {
	start := k * p.segment
	lo, hi = collective.Cut(min(p.segment, p.call.Length-start), p.lanes, min(lane, p.lanes))
	return start + lo, start + hi
}

// share returns where this rank keeps a lane's share of the result: any lane's if hasResult, or else its own.
func (p *pipeline) share(k, lane int) []byte {
	lo, hi := p.bounds(k, lane)
	if p.hasResult() {
		return p.call.First().Bytes()[lo:hi]
	}
	return p.room[k%3*len(p.room)/3:][:hi-lo]
}

// firstStage gives each lane its share of this host's input.
func (p *pipeline) firstStage(k int) error {
	host, layout := p.group.host, p.group.layout
	start, end := k*p.segment, min((k+1)*p.segment, p.call.Length)
	step := collective.Call{Pattern: p.call.Pattern, Length: end - start}
	switch {
	case len(host.Ranks) == 1 || step.Pattern == collective.Bcast && p.lane.Self != p.home:
		return nil
	case step.Pattern == collective.Bcast && p.Self == p.call.Root:
		step.Root, step.Src = host.Self, p.call.Src.Slice(start, end)
	case step.Pattern == collective.Bcast:
		step.Root, step.Dst = layout.place[p.call.Root], p.call.Dst.Slice(start, end)
	default:
		step.Pattern, step.Src, step.Dst = collective.Reduce, p.call.Src.Slice(start, end), contract.Host(p.share(k, host.Self))
		if p.lanes > 1 { // otherwise one rank would have all the work
			p.offsets = p.offsets[:0]
			for member := range len(host.Ranks) + 1 {
				lo, _ := p.bounds(k, member)
				p.offsets = append(p.offsets, lo-start)
			}
			step.Pattern, step.Offsets = collective.ReduceScatter, p.offsets
		}
	}
	return p.onHost(p.ctx, &p.call, &step)
}

// betweenHosts runs this rank's lane.
func (p *pipeline) betweenHosts(k int) error {
	sum := p.share(k, p.group.host.Self)
	if p.call.Pattern == collective.Bcast {
		return p.lane.Bcast(p.ctx, sum, p.home, p.halving)
	}
	src := sum
	if len(p.group.host.Ranks) == 1 {
		lo, hi := p.bounds(k, 0)
		src = p.call.Src.Bytes()[lo:hi]
	}
	switch p.call.Pattern {
	case collective.ReduceScatter:
		return p.lane.Halve(p.ctx, &p.call, sum, src)
	case collective.Reduce:
		return p.lane.ReduceByTree(p.ctx, &p.call, sum, src, p.home, p.halving)
	}
	return p.lane.ReduceByTree(p.ctx, &p.call, sum, src, p2p.Everyone, p.halving)
}

// lastStage brings the lanes' shares to the ranks of this host that lack them.
func (p *pipeline) lastStage(k int) error {
	root, atHome := p2p.Everyone, p.lane.Self == p.home
	switch pattern := p.call.Pattern; {
	case len(p.group.host.Ranks) == 1, pattern == collective.ReduceScatter,
		pattern == collective.Bcast && atHome, pattern == collective.Reduce && !atHome:
		return nil
	case pattern == collective.Reduce:
		root = p.group.layout.place[p.call.Root]
	}
	return p.shareOnHost(p.ctx, &p.call, root, p.lanes, p.share(k, p.group.host.Self), func(lane int) []byte { return p.share(k, lane) })
}

// deal sends the parts of a ReduceScatter that halving has left in the lanes to the ranks that they belong to.
func (p *pipeline) deal(k int) error {
	hosts, offsets := p.group.layout.hosts, p.call.Offsets
	for lane := range p.lanes {
		start, end := p.bounds(k, lane)
		for host, half := range p2p.Halves(end-start, len(hosts)) {
			holder := hosts[host][lane]
			common := func(rank int) (lo, hi int) {
				lo = max(start+half[0], offsets[rank])
				return lo, min(start+half[1], offsets[rank+1])
			}
			if lo, hi := common(p.Self); lo < hi && holder == p.Self {
				copy(p.call.Result(p.Self, lo, hi), p.share(k, lane)[lo-start:])
			} else if lo < hi {
				p.Receive(holder, p.call.Result(p.Self, lo, hi))
			}
			for rank := 0; holder == p.Self && rank < len(p.Ranks); rank++ {
				if lo, hi := common(rank); lo < hi && rank != p.Self {
					p.Send(rank, p.share(k, lane)[lo-start:hi-start])
				}
			}
		}
	}
	return p.Exchange(p.ctx)
}

package coll

import (
	"cmp"
	"context"

	"github.com/gorun/gorun/coll/internal/p2p"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// A reduction of device memory across hosts has the three stages of one in lanes, and the same order.
// The first and the last stay on the devices. So a rank copies only its lane's share to the host and back.

// reduceInDeviceLanes works in rounds, in each of which a lane has at most limit bytes.
func (s *scope) reduceInDeviceLanes(ctx context.Context, call *collective.Call, limit int) error {
	host := s.group.host
	between := chooseAcrossHosts(s.group.Table, &s.placement, &facts{pattern: collective.Allreduce, longest: call.Length})
	lanes := int(between.lanes)
	_, longest := collective.Cut(min(call.Length, lanes*limit), lanes, 0)
	var scratch contract.Buffer
	if host.Self < lanes {
		space := call.First().Space
		var err error
		if scratch, err = space.Scratch(longest); err != nil {
			return err
		}
		defer space.Unscratch(scratch)
	}

	shares := make([]int, len(host.Ranks)+1)
	for start := 0; start < call.Length; start += lanes * limit {
		length := min(lanes*limit, call.Length-start)
		for member := range shares {
			shares[member], _ = collective.Cut(length, lanes, min(member, lanes))
		}
		var own contract.Buffer
		if n := shares[host.Self+1] - shares[host.Self]; n > 0 {
			own = scratch.Slice(0, n)
		}
		err := s.onHost(ctx, call, &collective.Call{
			Pattern: collective.ReduceScatter, Length: length, Src: call.Src.Slice(start, start+length), Dst: own, Offsets: shares,
		})
		if err == nil && own.Len > 0 {
			err = s.reduceInLane(ctx, call, own, between.algorithm == Halving)
		}
		if err == nil {
			err = s.dealOnHost(ctx, call, own, start, shares)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reduceInLane replaces this rank's share by its reduction over the hosts. While one segment travels,
// the device copies the next to the host and the last one back.
func (s *scope) reduceInLane(ctx context.Context, call *collective.Call, share contract.Buffer, halving bool) (err error) {
	out, outErr := share.Space.Aside(contract.ToHost)
	in, inErr := share.Space.Aside(contract.FromHost)
	if err := cmp.Or(outErr, inErr); err != nil {
		return err
	}
	ring := stagingRing{share: share, out: out, in: in, segment: s.group.Table.DeviceSegment / 2} // nothing overlaps with the first and the last
	if ring.pinned, err = out.Stage(min(share.Len, pinnedSlots*ring.segment)); err != nil {
		return err
	}
	defer func() {
		err = cmp.Or(err, out.Wait(), in.Wait())
		releaseEvents(ring.fetched)
		releaseEvents(ring.stored)
		out.Unstage(ring.pinned)
	}()

	root := p2p.Everyone
	if call.Pattern == collective.Reduce {
		root = s.group.layout.hostOf[call.Root]
	}
	for i := 0; i*ring.segment < share.Len; i++ {
		part, err := ring.fetch(ctx, i)
		if err != nil {
			return err
		}
		if err := s.lane.ReduceByTree(ctx, call, part, part, root, halving); err != nil {
			return err
		}
		if root != p2p.Everyone && root != s.lane.Self {
			continue
		}
		if call.Average {
			vec.Divide(call.Type.Kind(), part, len(s.Ranks))
		}
		if err := ring.store(i); err != nil {
			return err
		}
	}
	return nil
}

// dealOnHost gives each rank of this host what it wants of the lanes' shares, which begin at start.
func (s *scope) dealOnHost(ctx context.Context, call *collective.Call, own contract.Buffer, start int, shares []int) error {
	host := s.group.host
	if call.Pattern == collective.Reduce && s.lane.Self != s.group.layout.hostOf[call.Root] {
		return nil
	}
	v, ownStart := host.emptyVector(), start+shares[host.Self]
	for member, rank := range host.Ranks {
		if from, to, _ := call.Wanted(rank, ownStart, ownStart+own.Len); from < to {
			v.Src[member] = own.Slice(from-ownStart, to-ownStart)
		}
		if from, to, at := call.Wanted(s.Self, start+shares[member], start+shares[member+1]); from < to {
			v.Dst[member] = call.Dst.Slice(at, at+to-from)
		}
	}
	return s.onHost(ctx, &collective.Call{Name: call.Name, Type: call.Type}, &collective.Call{Pattern: collective.Alltoall, Vector: v})
}

package node

import (
	"cmp"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
)

// OnDevice runs a call on device memory that can all be mapped, with one kernel on each GPU. The
// members meet twice more: once the buffers are mapped and the user's earlier work has finished,
// and once the kernels have.
//
// Fused calls go in batches, each with a meeting and a kernel of its own, so that the next is mapped while
// the last runs. Those meetings leave the posts alone. If a batch is refused, its calls are not fused.
func (g *Group) OnDevice(call *collective.Call, posts [][]byte, mapper contract.DeviceMapper) error {
	g.posts = posts
	defer g.unmapAll()
	index, workers := g.assignWorkers()
	fused, space := g.fusable(call), call.First().Space
	var err error
	taken := min(len(fused), fusedAtOnce)
	if index >= 0 {
		if err = g.mapCall(call); err == nil {
			err = g.mapFused(fused, 0, taken)
		}
	}
	if err := g.agree(cmp.Or(g.awaitEarlierWork(call, workers, mapper), err)); err != nil {
		return err
	}
	for {
		var obstacle error
		next := min(taken+fusedAtOnce, len(fused))
		if index >= 0 {
			err = g.launch(space, call, index, workers)
			obstacle = cmp.Or(err, g.mapFused(fused, taken, next))
		}
		if next == taken || g.agree(obstacle) != nil {
			break // a launch that has failed, or a rank that has died, shows again below
		}
		taken = next
	}
	if index >= 0 {
		g.unmapAll() // while the kernel runs
		err = cmp.Or(err, space.Wait())
	}
	err = g.agree(err)
	if err == nil && call.Fusion != nil {
		call.Fusion.Taken = taken
	}
	return err
}

// fusedAtOnce is how many calls a batch has: mapping them takes several times as long as a launch.
const fusedAtOnce = 32

// assignWorkers has one member do the work of all that share its GPU, since a GPU loses more in
// changing process than the work takes. It returns this member's number among the workers, or -1.
func (g *Group) assignWorkers() (index, workers int) {
	index, g.workers, g.sites = -1, g.workers[:0], g.sites[:0]
	for member := range g.members {
		site, worker := uint64(0), -1 // for a member that has no buffers
		if key := g.firstKey(member); key != nil {
			site, _ = g.mapper.Site(key)
			worker = slices.Index(append(g.sites, site), site)
		}
		if worker == member {
			if member == g.self {
				index = workers
			}
			workers++
		}
		g.workers, g.sites = append(g.workers, worker), append(g.sites, site)
	}
	return index, workers
}

// firstKey returns that of the buffer on whose queue a member would work, or nil.
func (g *Group) firstKey(member int) []byte {
	for index := range entries(g.posts[member]) {
		if r := g.whole(member, index); len(r.key) > 0 {
			return r.key
		}
	}
	return nil
}

// fusable returns those of the offered calls that all members have posted with the same length.
func (g *Group) fusable(call *collective.Call) []*collective.Call {
	if call.Fusion == nil {
		return nil
	}
	calls := call.Fusion.Calls
	for member, post := range g.posts {
		calls = calls[:min(len(calls), entries(post)/2-1)]
		for i, next := range calls {
			if g.whole(member, 2*(i+1)+1).hi != next.Length {
				calls = calls[:i]
				break
			}
		}
	}
	return calls
}

// awaitEarlierWork waits for the queues of this member's buffers, unless the only kernel will
// follow on the same one.
func (g *Group) awaitEarlierWork(call *collective.Call, workers int, mapper contract.DeviceMapper) error {
	var only []byte
	if workers == 1 {
		only = g.firstKey(slices.Max(g.workers))
	}
	return call.AwaitDevices(func(buf contract.Buffer) bool { return only != nil && mapper.SameQueue(only, buf) })
}

func (g *Group) mapCall(call *collective.Call) error {
	if !call.Pattern.Reduces() && call.Pattern != collective.Bcast {
		return g.mapBlocks(call)
	}
	return g.mapOperands(call, 0)
}

func (g *Group) mapFused(fused []*collective.Call, from, to int) (err error) {
	for i := from; i < to && err == nil; i++ {
		err = g.mapOperands(fused[i], i+1)
	}
	return err
}

// launch queues the work that has been listed since the last launch, as worker number index.
func (g *Group) launch(space contract.Space, call *collective.Call, index, workers int) error {
	b, n := &g.batch, len(g.members)
	defer b.Reset()
	defer g.forgetWork()
	b.Kind, b.Op = call.Type.Kind(), call.Op
	if call.Average {
		b.Divisor = n
	}
	switch call.Pattern {
	case collective.Bcast, collective.Reduce, collective.Allreduce:
		// Each worker has a share. So even a broadcast leaves its root only once.
		for at := 0; at < len(g.srcs); at += n {
			srcs := g.srcs[at:][:n]
			lo, hi := collective.Cut(srcs[call.Root].Len, workers, index)
			addRun(b, srcs, g.dsts[at:][:n], lo, hi)
		}
	case collective.ReduceScatter:
		for member, dst := range g.dsts {
			if lo, hi := call.Chunk(member, n); dst.Len > 0 {
				addRun(b, g.srcs, nil, lo, hi)
				b.Operands, b.Destinations = append(b.Operands, dst), 1
			}
		}
	case collective.Scan, collective.Exscan:
		lo, hi := collective.Cut(call.Length, workers, index)
		for member := n - 1; member >= 0 && call.Receives(member); member-- { // a scan in place must read before it writes
			addRun(b, g.srcs[:call.Inputs(member, n)], g.dsts[member:][:1], lo, hi)
			if err := space.Launch(b); err != nil {
				return err
			}
			b.Operands = b.Operands[:0]
		}
	default:
		for i := range g.dsts {
			b.AddCopy(g.dsts[i], g.srcs[i])
		}
	}
	return space.Launch(b)
}

// addRun adds bytes lo to hi of those of the buffers that are not empty.
func addRun(b *contract.Batch, srcs, dsts []contract.Buffer, lo, hi int) {
	add := func(buffers []contract.Buffer) (count int) {
		for _, buf := range buffers {
			if buf.Len > 0 {
				b.Operands = append(b.Operands, buf.Slice(lo, hi))
				count++
			}
		}
		return count
	}
	b.Sources = add(srcs)
	b.Destinations = add(dsts)
}

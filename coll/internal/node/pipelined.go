package node

import (
	"context"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/vec"
)

// Ordinary memory is private to its process, so the pipelined algorithm passes data through shared
// memory, a segment of every block at each barrier. The first segment goes with the signature.
// While the others read one, its owner writes the next.

// StartPipelined writes the first segment.
func (g *Group) StartPipelined(call *collective.Call, segment int) {
	if call.Pattern.Reduces() {
		g.putChunks(call, 0, min(segment, g.pairSize))
	} else {
		g.putBlocks(call, 0, g.blockSegment(call, segment))
	}
}

// Pipeline is how far a call has come since its first barrier.
type Pipeline struct {
	Segment int // as for StartPipelined
	Longest int // of any member's blocks

	at        int
	returning bool // the pair buffers hold results
}

// Finish does the rest of a call, in collective number seq.
func (g *Group) Finish(ctx context.Context, seq uint64, call *collective.Call, p *Pipeline) (err error) {
	for err == nil && !g.Advance(call, p) {
		if call.Combine != nil {
			err = g.Wait(ctx, seq) // a member in which it panics revokes the call, and never arrives
		} else {
			err = g.sync()
		}
	}
	return err
}

// Advance follows a barrier. It either completes the call, or arrives at the next barrier, for TestSync.
func (g *Group) Advance(call *collective.Call, p *Pipeline) (done bool) {
	if call.Pattern.Reduces() {
		done = g.advanceReduction(call, p)
	} else {
		done = g.advanceBlocks(call, p)
	}
	if !done {
		g.Arrive()
	}
	return done
}

func (g *Group) advanceBlocks(call *collective.Call, p *Pipeline) (done bool) {
	segment := g.blockSegment(call, p.Segment)
	g.takeBlocks(call, p.at, segment, g.streams(resultSize(call)))
	p.at += segment
	if p.at >= p.Longest {
		return true
	}
	g.putBlocks(call, p.at, segment)
	return false
}

func resultSize(call *collective.Call) int {
	size := call.Dst.Len
	for i := 0; call.Vector != nil && i < len(call.Vector.Dst); i++ {
		size += call.Vector.Dst[i].Len
	}
	return size
}

// inPairs reports whether the blocks of a call go through pair buffers.
func (g *Group) inPairs(call *collective.Call) bool {
	return call.Pattern.OneReader() || call.Pattern == collective.Allgather && len(g.members) == 2
}

func (g *Group) blockSegment(call *collective.Call, segment int) int {
	if g.inPairs(call) {
		return min(segment, g.pairSize)
	}
	return min(segment, g.bufferSize)
}

func (g *Group) putBlocks(call *collective.Call, at, segment int) {
	if !g.inPairs(call) {
		vec.Copy(g.Buffer(), collective.Segment(call.OutBytes(g.after(1)), at, segment))
		return
	}
	for step := 1; step < len(g.members); step++ {
		to := g.after(step)
		vec.Copy(g.pair(to), collective.Segment(call.OutBytes(to), at, segment))
	}
}

func (g *Group) takeBlocks(call *collective.Call, at, segment int, streaming bool) {
	source := g.BufferOf
	if g.inPairs(call) {
		g.swapped, source = !g.swapped, g.pair
	}
	for step := 1; step < len(g.members) && at == 0; step++ {
		from := g.after(step)
		prefetch(collective.Segment(source(from), 0, len(call.InBytes(from))))
	}
	deliver(collective.Segment(call.InBytes(g.self), at, segment), collective.Segment(call.OutBytes(g.self), at, segment), streaming)
	for step := 1; step < len(g.members); step++ {
		from := g.after(step)
		deliver(collective.Segment(call.InBytes(from), at, segment), source(from), streaming)
	}
}

// In a reduction each member reduces one chunk of all the inputs. It gets them in its pair buffers,
// and writes the results over them for the members that want those.

// chunk returns the bounds of a segment of a member's chunk.
func (g *Group) chunk(call *collective.Call, member, at, segment int) (lo, hi int) {
	lo, hi = call.Chunk(member, len(g.members))
	return min(lo+at, hi), min(lo+at+segment, hi)
}

func (g *Group) putChunks(call *collective.Call, at, segment int) {
	for step := 1; step < len(g.members); step++ {
		to := g.after(step)
		lo, hi := g.chunk(call, to, at, segment)
		vec.Copy(g.pair(to), call.Src.Bytes()[lo:hi])
	}
}

func (g *Group) advanceReduction(call *collective.Call, p *Pipeline) (done bool) {
	segment := min(p.Segment, g.pairSize)
	if p.returning {
		g.takeResults(call, p.at, segment)
	} else {
		g.reduceChunk(call, p.at, segment)
	}
	p.returning = !p.returning && call.Pattern != collective.ReduceScatter
	if p.returning {
		return false
	}
	p.at += segment
	if p.at >= call.LongestChunk(len(g.members)) {
		return true
	}
	g.putChunks(call, p.at, segment)
	return false
}

func (g *Group) reduceChunk(call *collective.Call, at, segment int) {
	g.swapped = !g.swapped
	lo, hi := g.chunk(call, g.self, at, segment)
	for member := range g.members {
		if member == g.self {
			g.operands.Add(call.Result(g.self, lo, hi), call.Src.Bytes()[lo:hi])
			continue
		}
		input := g.pair(member)[:hi-lo]
		prefetch(input)
		if call.Pattern != collective.ReduceScatter && call.Receives(member) {
			g.operands.Add(input, input)
		} else {
			g.operands.Add(nil, input)
		}
	}
	g.reduce(call, false)
}

func (g *Group) takeResults(call *collective.Call, at, segment int) {
	g.swapped = !g.swapped
	if !call.Receives(g.self) {
		return
	}
	for step := 1; step < len(g.members) && at == 0; step++ {
		lo, hi := g.chunk(call, g.after(step), at, segment)
		prefetch(g.pair(g.after(step))[:hi-lo])
	}
	for step := 1; step < len(g.members); step++ {
		lo, hi := g.chunk(call, g.after(step), at, segment)
		deliver(call.Dst.Bytes()[lo:hi], g.pair(g.after(step)), g.streams(call.Length))
	}
}

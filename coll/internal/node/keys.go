package node

import (
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
)

// For a zero-copy algorithm a member posts the keys of its buffers: an entry for each buffer, and
// then the keys themselves. The destinations come first, and then the sources. A call with a Vector has
// a destination for each member, and any other call has one of each. So has each call that is offered
// to be fused with it.

type entry struct {
	length      int64  // of the buffer
	start, size uint32 // of its key in the post; an empty buffer has none
}

const entrySize = 16

// KeysSize returns the most that one of n members posts.
func KeysSize(n int) int { return 2 * n * (entrySize + contract.MaxKey) }

// registration is the state of a zero-copy call.
type registration struct {
	mapper  contract.Mapper // nil unless buffers are registered
	post    []byte
	written int // entries of post

	posts      [][]byte // of all members
	workers    []int
	mappings   []contract.Mapping
	dsts, srcs []contract.Buffer
	batch      contract.Batch
	sites      []uint64
}

// Register returns this member's post, until Deregister. It reports false if a buffer cannot be registered.
func (g *Group) Register(call *collective.Call, mapper contract.Mapper) ([]byte, bool) {
	dsts, srcs := []contract.Buffer{call.Dst}, []contract.Buffer{call.Src}
	if call.Vector != nil {
		dsts, srcs = call.Vector.Dst, call.Outgoing(g.self)
	}
	var fused []*collective.Call
	if call.Fusion != nil {
		fused = call.Fusion.Calls[:min(len(call.Fusion.Calls), g.bufferSize/KeysSize(1)-1)]
	}
	table := (len(dsts) + len(srcs) + 2*len(fused)) * entrySize
	g.mapper, g.post = mapper, slices.Grow(g.post[:0], table)[:table]
	clear(g.post)
	for _, side := range [...][]contract.Buffer{dsts, srcs} {
		for _, buf := range side {
			if !g.register(buf) {
				g.Deregister()
				return nil, false
			}
		}
	}
	for _, next := range fused {
		if !g.register(next.Dst) || !g.register(next.Src) {
			break // its source stays empty, so it is not fused
		}
	}
	return g.post, true
}

// register writes the next entry of the post.
func (g *Group) register(buf contract.Buffer) bool {
	post, ok := g.post, true
	if buf.Len > 0 {
		post, ok = g.mapper.Register(post, buf)
	}
	if ok {
		elem.FromBytes[entry](post)[g.written] = entry{int64(buf.Len), uint32(len(g.post)), uint32(len(post) - len(g.post))}
		g.post = post
		g.written++
	}
	return ok
}

// Deregister undoes Register, if that has been called.
func (g *Group) Deregister() {
	for index := range g.written {
		if key, _ := lookupKey(g.post, index); len(key) > 0 {
			g.mapper.Deregister(key)
		}
	}
	g.written = 0
}

func lookupKey(post []byte, index int) (key []byte, length int) {
	e := elem.FromBytes[entry](post[index*entrySize:][:entrySize])[0]
	return post[e.start:][:e.size], int(e.length)
}

// entries returns how many a post has. The first key starts where they end.
func entries(post []byte) int {
	return int(elem.FromBytes[entry](post[:entrySize])[0].start) / entrySize
}

// remote is some bytes of a member's buffer.
type remote struct {
	member int
	key    []byte
	lo, hi int
}

// whole returns a member's buffer by its entry.
func (g *Group) whole(member, index int) remote {
	key, length := lookupKey(g.posts[member], index)
	return remote{member, key, 0, length}
}

// source returns the block that one member has for another. Both take part in the pattern.
func (g *Group) source(call *collective.Call, from, to int) remote {
	switch {
	case call.Vector == nil:
		at, _ := call.Starts(from, to)
		return remote{from, g.whole(from, 1).key, at, at + call.Length}
	case call.Pattern.Splits():
		return g.whole(from, len(g.members)+to)
	}
	return g.whole(from, len(g.members))
}

// destination returns the place for that block.
func (g *Group) destination(call *collective.Call, from, to int) remote {
	if call.Vector != nil {
		return g.whole(to, from)
	}
	_, at := call.Starts(from, to)
	return remote{to, g.whole(to, 0).key, at, at + call.Length}
}

// mapRemote makes r addressable until unmapAll. own stands for it if it is this member's.
func (g *Group) mapRemote(call *collective.Call, r remote, own contract.Buffer) (contract.Buffer, error) {
	switch {
	case r.member == g.self:
		return own, nil
	case r.lo == r.hi:
		return contract.Buffer{}, nil
	}
	mapped, mapping, err := g.mapper.Map(g.worlds[r.member], r.key, r.hi, *call.First())
	if err != nil {
		return contract.Buffer{}, g.blame(r.member, err)
	}
	g.mappings = append(g.mappings, mapping)
	return mapped.Slice(r.lo, r.hi), nil
}

func (g *Group) unmapAll() {
	for _, m := range g.mappings {
		m.Unmap()
	}
	clear(g.mappings)
	g.mappings = g.mappings[:0]
	g.forgetWork()
}

func (g *Group) forgetWork() {
	clear(g.dsts)
	clear(g.srcs)
	g.dsts, g.srcs = g.dsts[:0], g.srcs[:0]
}

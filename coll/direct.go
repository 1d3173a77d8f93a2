package coll

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
)

// Where a host's ranks can reach each other's buffers, they open with keys, work on
// the buffers where they lie, and meet again to say how that went. This serves host and
// device memory alike.

// key is a rank's note in that opening: the lengths of two keys, a byte for inPlace,
// then the keys. A key is empty if the rank has no such buffer.
type key struct {
	src, dst []byte
	inPlace  bool // the buffers overlap
	worker   int  // the rank that does this one's work
}

// How a rank's work went, from best to worst.
const (
	workDone    = iota
	workRefused // nothing is harmed, and staging will do
	workFailed
	workLost // a peer died under it, and the note names that rank
)

// prefersKeys reports whether this rank would rather not stage a call in host memory.
func (g *Group) prefersKeys(call *Call) bool {
	if call.Unit < g.Table.mapped || overwritesInput(call) {
		return false
	}
	return g.movesIn(g.kernelCopy(), call) || g.mappable(call.Src) && g.mappable(call.Dst)
}

// overwritesInput reports whether one rank's work would overwrite another's input.
func overwritesInput(call *Call) bool {
	return call.Shape == collective.Alltoall && call.inPlace()
}

// copiesOnce reports whether a copy between processes beats two through scratch memory.
func (g *Group) copiesOnce(k *kernelCopy, call *Call) bool {
	oneReader := call.split() || call.Shape == collective.Gather || len(g.local.ranks) == 2
	return !call.reduces() && oneReader && call.Unit >= k.part && call.Unit <= g.Table.longestPart
}

func (g *Group) mappable(buf contract.Buffer) bool {
	if buf.Len == 0 {
		return true
	}
	text, ok := g.Host.Expose(g.scratch.own[0][:0], buf)
	if ok {
		_, ok = g.Host.Site(text)
		g.Host.Conceal(text)
	}
	return ok
}

// direct runs a call on the ranks' own buffers. It reports false, on every rank, if it
// has to be staged instead.
func (g *Group) direct(ctx context.Context, call *Call) (bool, error) {
	mapper, w := g.Host, wayHost
	if call.onDevice() {
		mapper, w = g.Device, wayDevice
	}
	var own [2][]byte
	for i, buf := range [2]*contract.Buffer{&call.Src, &call.Dst} {
		if buf.Len > 0 {
			text, ok := mapper.Expose(g.scratch.own[i][:0], *buf)
			if !ok {
				w = wayNone
				break
			}
			own[i] = text
		}
	}
	defer func() {
		for i := range own {
			if own[i] != nil {
				mapper.Conceal(own[i])
			}
		}
	}()

	// The note is written at once, before a poller can take its line back.
	body := g.team.Note()[call.bodyStart():]
	if body[0], body[1], body[2] = byte(len(own[0])), byte(len(own[1])), 0; call.inPlace() {
		body[2] = 1
	}
	copy(body[3+copy(body[3:], own[0]):], own[1])
	alike, err := g.open(ctx, call, w, 0)
	if err != nil || !alike || w == wayNone {
		return false, err
	}
	mappable := g.readKeys(call, mapper)
	switch {
	case mappable:
		return g.mapped(call, mapper)
	case w == wayHost && g.copiesOnce(g.kernelCopy(), call):
		return g.settle(g.move(call))
	case w == wayHost && g.reducesByMoves(g.kernelCopy(), call):
		return g.reduceMoved(ctx, call)
	}
	return false, nil
}

// readKeys fills scratch.keys from the notes, and reports whether all can be mapped.
func (g *Group) readKeys(call *Call, mapper contract.Mapper) bool {
	s, n := &g.scratch, len(g.local.ranks)
	s.keys, s.sites, s.text = slices.Grow(s.keys[:0], n)[:n], s.sites[:0], s.text[:0]
	all := true
	for member := range n {
		// The keys are copied, since they are needed after further meetings.
		body := g.noteOf(member)[call.bodyStart():]
		srcLen, dstLen, at := int(body[0]), int(body[1]), len(s.text)
		s.text = append(s.text, body[3:3+srcLen+dstLen]...)
		k := &s.keys[member]
		k.src, k.dst, k.inPlace, k.worker = s.text[at:at+srcLen], s.text[at+srcLen:], body[2] != 0, member
		var site uint64
		ok := true
		if dstLen > 0 {
			site, ok = mapper.Site(k.dst)
		}
		if all = all && ok; srcLen > 0 {
			site, ok = mapper.Site(k.src)
		}
		if all = all && ok; site != 0 {
			if first := slices.Index(s.sites, site); first >= 0 {
				k.worker = first
			}
		}
		s.sites = append(s.sites, site)
	}
	return all
}

// settle meets to tell how each rank's work went. It reports whether all of it is done.
func (g *Group) settle(err error) (bool, error) {
	own := byte(workDone)
	if errors.Is(err, contract.ErrRefused) {
		own, err = workRefused, nil
	} else if rank, ok := err.(diedUnder); ok { //nolint:errorlint // never wrapped
		own, err = workLost, nil
		binary.LittleEndian.PutUint32(g.team.Note()[4:], uint32(rank))
	} else if err != nil {
		own = workFailed
	}
	g.team.Note()[0] = own
	if lost := g.team.Rejoin(); lost != nil {
		return false, lost
	}
	done := true
	for member, rank := range g.local.ranks {
		outcome := g.noteOf(member)[0]
		if outcome == workLost {
			dead := int(binary.LittleEndian.Uint32(g.noteOf(member)[4:]))
			return false, fault.Blame(dead, fault.ErrRankGone, "%v", diedUnder(dead))
		}
		if done = done && outcome == workDone; outcome == workFailed && err == nil {
			err = fault.Blame(rank, errWork, "rank %d could not do its part of the work", rank)
		}
	}
	return done, err
}

var errWork = errors.New("another rank's work failed")

// diedUnder is a rank that ended while its buffer was in use. It may have done its own
// part first, so the meeting need not miss it.
type diedUnder int //nolint:errname // reads as what happened

func (rank diedUnder) Error() string {
	return fmt.Sprintf("rank %d is gone: it ended while its buffer was in use", int(rank))
}

// reaching returns the error of a Mover or Mapper on a member's buffer, for settle.
func (g *Group) reaching(member int, err error) error {
	if errors.Is(err, fault.ErrRankGone) {
		return diedUnder(g.local.ranks[member])
	}
	return err
}

func (g *Group) worldRank(member int) int { return g.context.Group().World(g.local.ranks[member]) }

// move copies each part straight from one process to another. The root of a gather
// would have all the work, so there the senders do it. A broadcast between two ranks
// is shared by both.
func (g *Group) move(call *Call) error {
	self, n, keys := g.local.self, len(g.local.ranks), g.scratch.keys
	pulled := call.Unit
	if call.Shape == collective.Gather {
		pulled = 0
	} else if call.Shape == collective.Bcast && n == 2 {
		_, pulled = share(call.Unit, 2, 0)
	}
	for i := range n {
		other := (self + i) % n
		var err error
		if call.sends(other) && call.receives(self) {
			src, dst := call.offsets(other, self)
			if other == self {
				if !call.inPlace() {
					g.deliver(call, call.Dst.Bytes()[dst:], call.Src.Bytes()[src:src+call.Unit])
				}
			} else if pulled > 0 {
				err = g.Host.Pull(g.worldRank(other), keys[other].src, src, call.Dst.Slice(dst, dst+pulled))
			}
		}
		if err == nil && pulled < call.Unit && other != self && call.sends(self) && call.receives(other) {
			src, dst := call.offsets(self, other)
			err = g.Host.Push(g.worldRank(other), keys[other].dst, dst+pulled, call.Src.Slice(src+pulled, src+call.Unit))
		}
		if err != nil {
			return g.reaching(other, err)
		}
	}
	return nil
}

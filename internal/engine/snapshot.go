package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gorun/gorun/internal/diag/report"
)

const (
	// surveyed bounds how far a snapshot reads into one queue, with the lock held.
	surveyed = 1 << 16
	// tagsShown is how many tags of one peer a snapshot keeps, so that others have room.
	tagsShown = 3
)

// CountWith tells c where its collectives are counted.
func (c *Context) CountWith(count *atomic.Uint64) { c.collectives.Store(count) }

func (c *Context) count() uint64 {
	if count := c.collectives.Load(); count != nil {
		return count.Load()
	}
	return 0
}

// Pulse says whether this rank waits and has moved. It reports false after Close.
func (e *Engine) Pulse() (report.Pulse, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pulse(), !e.stopped
}

func (e *Engine) pulse() report.Pulse {
	p := report.Pulse{Moved: e.finished + e.fragments}
	for _, c := range e.contexts {
		p.Moved += c.count() + c.starts
	}
	// The oldest is first. One that waits for the work of a Start waits for no rank.
	for at := e.parked.first; at != nil && !p.Waiting; at = at.next {
		if w := at.item; w.goal != nil || slices.ContainsFunc(w.pending(), (*Request).waitsForPeers) {
			p.Waiting, p.Longest = true, time.Since(w.since)
		}
	}
	p.Waiting = p.Waiting || e.spinners > 0 || len(e.selected()) > 0
	return p
}

// Snapshot says what this rank waits for. The caller completes it with Describe.
func (e *Engine) Snapshot() *report.Snapshot {
	e.mu.Lock()
	defer e.unlock()
	e.drain() // what has arrived may end a wait, or nearly match one
	s := &report.Snapshot{Pulse: e.pulse()}
	waited := map[*Context]bool{}
	add := func(w report.Wait, requests []*Request, in *Context) {
		if len(s.Waits) == report.MaxWaits {
			s.MoreWaits++
			return
		}
		for _, r := range requests {
			switch {
			case r.context == nil:
			case r.mode&Collective != 0 && r.context.handler == nil:
				in = r.context
			case len(w.Ops) == report.MaxOps:
				w.MoreOps++
			default:
				w.Ops, waited[r.context] = append(w.Ops, r.op()), true
			}
			w.Deadline = cmp.Or(w.Deadline, remaining(r.ctx))
		}
		if in != nil {
			w.Collective, w.Neighbors, waited[in] = in.id, in.neighborsOf(requests), true
		}
		s.Waits = append(s.Waits, w)
	}
	for _, parked := range e.parked.items() {
		w := report.Wait{For: time.Since(parked.since), Deadline: remaining(parked.ctx), AnyOne: parked.anyOne}
		w.Callers = slices.DeleteFunc(slices.Clone(parked.callers[:]), func(pc uintptr) bool { return pc == 0 })
		if barrier, ok := parked.goal.(interface{ Context() *Context }); ok {
			add(w, nil, barrier.Context())
		} else if parked.goal != nil || parked.isReached() {
			add(w, nil, nil)
		} else {
			add(w, parked.pending(), nil)
		}
	}
	if selected := e.selected(); len(selected) > 0 {
		add(report.Wait{Call: report.Done, AnyOne: true}, selected, nil)
	}
	for _, c := range slices.SortedFunc(maps.Values(e.contexts), func(a, b *Context) int { return cmp.Compare(a.id, b.id) }) {
		c.describe(s, waited[c])
	}
	s.Copying = slices.ContainsFunc(e.rendezvous.slots, func(t *rendezvous) bool { return t != nil && t.request.isMatched() })
	return s
}

// neighborsOf returns the world ranks that some requests wait for in an exchange among neighbours in c.
func (c *Context) neighborsOf(requests []*Request) (ranks []int) {
	for _, r := range requests {
		switch {
		case r.context != c:
		case r.mode&Neighbor != 0:
			ranks = append(ranks, r.peer.rank)
		case r.extra != nil && r.extra.round != nil:
			ranks = append(ranks, c.neighborsOf(r.extra.round.messages.pending())...)
		}
	}
	slices.Sort(ranks)
	ranks = slices.Compact(ranks)
	return ranks[:min(len(ranks), report.MaxOps)]
}

// remaining returns the time to ctx's deadline, or 0 if it has none.
func remaining(ctx context.Context) time.Duration {
	if ctx != nil {
		if deadline, ok := ctx.Deadline(); ok {
			return max(time.Until(deadline), 1)
		}
	}
	return 0
}

// selected returns the requests that are waited for through Done alone.
func (e *Engine) selected() (all []*Request) {
	if e.listeners == 0 {
		return nil
	}
	for _, c := range e.contexts {
		for at := c.pending.first; at != nil; at = at.next {
			if r := at.item; r.extra != nil && r.extra.channel != nil && r.waiter == nil {
				all = append(all, r)
			}
		}
	}
	return all
}

// source returns the world rank of r's peer, or Any.
func (r *Request) source() int {
	if r.peer == nil {
		return Any
	}
	return r.peer.rank
}

// isMatched reports whether r needs no further call by its peer. A whole message in a backlog needs
// only room in its link.
func (r *Request) isMatched() bool {
	if t := r.rendezvous; t != nil {
		return !t.offered && r.entry.item == nil
	}
	return r.frame != nil
}

func (r *Request) op() report.Op {
	if r.mode&work != 0 {
		return report.Op{Work: true}
	}
	if r.context.handler != nil {
		return report.Op{Window: true, Peer: r.source(), Comm: r.context.id, Matched: true}
	}
	return report.Op{Send: r.mode&sending != 0, Peer: r.source(), Tag: int(r.entry.key.tag), Comm: r.context.id, Matched: r.isMatched()}
}

// describe adds c and the user's messages that are unmatched in it to s.
func (c *Context) describe(s *report.Snapshot, waited bool) {
	if c.group != nil && (waited || len(s.Comms) < report.MaxComms) {
		comm := report.Comm{ID: c.id, Name: c.Name, Count: c.count(), Size: c.group.Size()}
		if waited && c.group.places != nil {
			comm.Members = c.group.members
		}
		s.Comms = append(s.Comms, comm)
	}
	s.Arrived = tally(s.Arrived, c.unexpected.first, func(u *unexpected) (report.Op, bool) {
		return report.Op{Peer: u.peer.rank, Tag: int(u.key.tag), Comm: c.id, Amount: Amount(u.len, u.typ)}, !u.key.collective()
	})
	s.Posted = tally(s.Posted, c.pending.first, func(r *Request) (report.Op, bool) {
		return r.op(), r.mode&(Collective|sending|Peek|task) == 0 && r.entry.item != nil
	})
}

// tally adds the entries of a list that describe accepts to ops, one for each peer and tag.
func tally[T any](ops []report.Op, at *entry[T], describe func(*T) (report.Op, bool)) []report.Op {
	index, tags := map[[2]int]int{}, map[int]int{}
	for n := 0; at != nil && n < surveyed; at, n = at.next, n+1 {
		op, ok := describe(at.item)
		if !ok {
			continue
		}
		if i, known := index[[2]int{op.Peer, op.Tag}]; known {
			ops[i].Count++
		} else if tags[op.Peer] < tagsShown && len(ops) < report.MaxUnmatched {
			tags[op.Peer]++
			index[[2]int{op.Peer, op.Tag}], op.Count = len(ops), 1
			ops = append(ops, op)
		}
	}
	return ops
}

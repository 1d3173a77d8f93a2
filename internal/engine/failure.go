package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
)

// departure is what is known of how a peer has ended.
type departure struct {
	finalized       bool   // it said goodbye, or its link did
	reportedLeft    bool   // the launcher says that it left in good order
	reportedCrashed bool   // the launcher says that it crashed
	fate            string // how, in the launcher's words, if it knows
	crashed         bool   // in Engine.crashed

	witnessed  bool // the launcher has seen it end, and not only lost touch with it
	fenceAsked bool // Config.Fence has been called for it

	cause       error // why it is gone, in its link's words
	unexplained error // the same, while that waits for the launcher's word; frames for it wait too

	undelivered bool // a send to it has succeeded, and its data is lost
	told        bool // the program has been told that it is gone
}

// leftCleanly reports whether it left in good order, with all that it sent delivered.
func (d *departure) leftCleanly() bool {
	return d.finalized || d.reportedLeft && !errors.Is(d.cause, contract.ErrCut)
}

// hasEnded reports whether a peer that is gone is sure to do nothing more. Otherwise it may only be cut off.
func (d *departure) hasEnded() bool {
	return d.finalized || d.witnessed || errors.Is(d.cause, contract.ErrCrashed)
}

// Exit is the launcher's word that a rank has left the job.
type Exit struct {
	Rank    int
	Crashed bool
	How     string // unless empty, such as "was killed by SIGKILL"
	Silent  bool   // the launcher has only lost touch with it
}

// Exited passes that on.
func (e *Engine) Exited(exit Exit) {
	e.mu.Lock()
	defer e.unlock()
	if e.stopped || exit.Rank == e.config.Rank || exit.Rank < 0 || exit.Rank >= len(e.peers) {
		return
	}
	p := &e.peers[exit.Rank]
	if exit.Silent && p.Local {
		return // shared memory knows better
	}
	p.reportedLeft, p.reportedCrashed, p.fate, p.witnessed = !exit.Crashed, exit.Crashed, exit.How, !exit.Silent
	switch {
	case p.gone:
		e.alarm() // an agreement may be waiting to hear this
		if e.judge(p) {
			e.review(p)
		}
	case p.unexplained != nil:
		e.lose(p, p.unexplained)
	default:
		p.Link.Exited(p.rank)
		e.drain()
	}
}

// linkLost takes a link's word that p is gone. A dead rank's connections close before its launcher can
// say how it ended, so the news waits a moment for that.
func (e *Engine) linkLost(p *peer, cause error) {
	ended := p.witnessed || errors.Is(cause, contract.ErrLeft) || errors.Is(cause, contract.ErrCrashed)
	if ended || p.gone || cause == nil || e.config.Fence == nil {
		e.lose(p, cause)
		return
	}
	p.unexplained = cause
	time.AfterFunc(explanationTime, func() {
		e.mu.Lock()
		defer e.unlock()
		if !e.stopped {
			e.lose(p, cause)
		}
	})
}

// judge notes that a peer which is gone has crashed, if that is now known. A peer
// that has sent anything says goodbye before it leaves.
func (e *Engine) judge(p *peer) bool {
	if p.crashed || p.leftCleanly() || !p.reportedCrashed && !p.heard && !errors.Is(p.cause, contract.ErrCrashed) {
		return false
	}
	p.crashed = true
	e.crashed = append(e.crashed, p.rank)
	return true
}

// lose fails everything that waits for p.
func (e *Engine) lose(p *peer, cause error) {
	if p.gone {
		return
	}
	p.gone, p.cause, p.placed = true, cause, nil
	p.finalized = p.finalized || errors.Is(cause, contract.ErrLeft) && !p.reportedCrashed // Crash closes its links in good order
	p.undelivered = errors.Is(cause, contract.ErrUndelivered)
	e.judge(p)
	e.alarm()

	for _, r := range p.held.items() {
		p.held.remove(&r.entry)
		e.abortSend(r, r.context.goneError(p))
	}
	for p.first != nil {
		f := p.first
		p.first = f.next
		var err error
		if f.request != nil {
			err = f.request.context.goneError(p)
		} else if f.header.Kind == kindEager && !f.dropped {
			p.undelivered = true
		}
		e.release(f, err)
	}
	for _, u := range p.rts {
		e.consume(u)
	}
	for _, t := range slices.Clone(e.rendezvous.slots) {
		if t != nil && t.peer == p {
			e.interruptStaging(t)
			e.conclude(t)
		}
	}
	e.review(p)
	if e.config.Gone != nil {
		e.untold = append(e.untold, p.rank)
		if len(e.untold) == 1 {
			go e.tellGone()
		}
	}
}

// tellGone passes on the departures. At the end of a job they come all at once.
func (e *Engine) tellGone() {
	e.mu.Lock()
	for len(e.untold) > 0 {
		rank := e.untold[0]
		e.mu.Unlock()
		e.config.Gone(rank)
		e.mu.Lock()
		e.untold = e.untold[1:]
	}
	e.mu.Unlock()
}

// closedBy handles p's word that it has closed c, which follows the end of every rendezvous that it
// had matched.
func (c *Context) closedBy(p *peer) {
	e := c.e
	c.marks[p.rank] |= markClosed
	if !c.early {
		e.alarm()
	}
	for _, r := range c.pending.items() {
		if r.done || r.peer != p {
			continue
		}
		e.withdraw(r, c.goneError(p))
		if t := r.rendezvous; t != nil && t.offered {
			e.abortSend(r, c.goneError(p))
		}
	}
	c.reviewWildcards()
	c.tellSuccessor()
}

// review fails the receives that can no longer be matched, after news of p.
func (e *Engine) review(p *peer) {
	for _, r := range p.posted.items() {
		if err := r.context.hopeless(r, true); err != nil {
			e.withdraw(r, err)
		}
	}
	for _, c := range e.contexts {
		if c.needsAll != 0 && p.crashed && c.group.Place(p.rank) >= 0 {
			c.revoke(&revocation{seq: c.needsAll, culprit: p.rank, reason: reasonGone})
		}
		c.reviewWildcards()
		c.tellSuccessor()
	}
}

// reviewWildcards does that for the receives from any source. They all have the same hope, and the
// older have it no longer than the newer.
func (c *Context) reviewWildcards() {
	for c.wildcards.first != nil {
		r := c.wildcards.first.item
		err := c.hopeless(r, true)
		if err == nil {
			r.ask()
			return
		}
		c.e.withdraw(r, err)
	}
}

// failIfHopeless is for a receive that has just been posted, and seems so.
func (e *Engine) failIfHopeless(r *Request) {
	e.drain() // this rank may have sent to itself
	if r.entry.item == nil {
		return
	}
	if err := r.context.hopeless(r, true); err != nil {
		e.withdraw(r, err)
	} else {
		e.drain() // for the echo
	}
}

// hopeless returns why a receive that has found no message should not wait for
// one. If final, the caller will fail it with that.
func (c *Context) hopeless(r *Request, final bool) error {
	e := c.e
	if p := r.peer; p != nil {
		if err := c.absence(p); err != nil || r.mode&Collective != 0 {
			return err
		}
		return c.blockage(p)
	}
	for _, rank := range e.crashed {
		if c.marks[rank]&markReported == 0 && c.group.Place(rank) >= 0 {
			if final {
				c.marks[rank] |= markReported
			}
			return c.goneError(&e.peers[rank])
		}
	}
	if size := c.group.Size(); size > 1 && c.survivor() == nil {
		if self := &e.peers[e.config.Rank]; final && self.talked && r.order > c.echoed {
			// A message from this rank itself may be on its way.
			if r.order > c.echoing {
				c.echoing = e.posts
				e.post(self, notice{c.id, e.posts}.encode(kindEcho, contract.Urgent), nil)
			}
			return nil
		}
		last := size - 1
		if last == c.group.self {
			last--
		}
		return fault.Blame(last, fault.ErrRankGone, "every other rank is gone")
	}
	if e.mostRTS >= e.config.RendezvousCap {
		for _, member := range c.group.members {
			if err := c.blockage(&e.peers[member]); err != nil {
				return err
			}
		}
	}
	return nil
}

// survivor returns another member that is not gone, or nil.
func (c *Context) survivor() *peer {
	for ; c.living < c.group.Size(); c.living++ {
		if p := &c.e.peers[c.group.members[c.living]]; c.living != c.group.self && !c.lacks(p) {
			return p
		}
	}
	return nil
}

func (c *Context) lacks(p *peer) bool { return p.gone || c.marks[p.rank]&markClosed != 0 }

// absence returns an error if p has left the job or closed c.
func (c *Context) absence(p *peer) error {
	if !c.lacks(p) {
		return nil
	}
	return c.goneError(p)
}

// untoldLosses returns an error for each peer whose end has taken data with it, unless the program
// knows of that end. A peer that left in good order wanted no more.
func (e *Engine) untoldLosses() (errs []error) {
	for i := range e.peers {
		if p := &e.peers[i]; p.undelivered && !p.told && !p.finalized && !p.reportedLeft {
			errs = append(errs, fault.Blame(i, fault.ErrRankGone, "rank %d is gone, and has not received all that was sent to it: %v", i, p.cause))
		}
	}
	return errs
}

// goneError is for a call that fails because of p.
func (c *Context) goneError(p *peer) error {
	p.told = p.told || p.gone
	rank := c.group.Place(p.rank)
	how := "can no longer be reached"
	switch {
	case p.crashed && (p.reportedCrashed || errors.Is(p.cause, contract.ErrCrashed)):
		how = cmp.Or(p.fate, "ended") + " without leaving the job"
	case p.crashed: // all that is known is that no goodbye came
		how = "has crashed or is cut off"
	case p.gone && p.leftCleanly():
		how = "has left the job"
	case c.marks[p.rank]&markClosed != 0:
		how = "has closed this communicator"
	}
	if p.cause != nil && !p.leftCleanly() && !errors.Is(p.cause, contract.ErrCrashed) {
		how = fmt.Sprintf("%s (%v)", how, p.cause)
	}
	return fault.Blame(rank, fault.ErrRankGone, "rank %d is gone: it %s", rank, how)
}

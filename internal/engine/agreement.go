package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/gorun/gorun/internal/agree"
	"github.com/gorun/gorun/internal/contract"
)

// The agreements of a communicator take place in a twin of its context, where they count apart from its
// collectives and no revocation of it reaches them. Package agree has the protocol. This file carries its
// messages, tells it who is lost, and answers for a rank that has decided.

// twinNumber is the twin's place in a lineage, far beyond that of any Spawn.
const twinNumber = 1 << 62

// errLeftOut is the error of a rank that the others have agreed to go on without.
var errLeftOut = errors.New("this rank is cut off from others, and they go on without it")

// mailbox is the state of a twin that frames may reach before this rank has made it.
type mailbox struct {
	parts    map[int][]byte // of the long messages that are on their way, by world rank
	mail     []letter
	hasMail  atomic.Bool
	decided  uint64 // the number of the last agreement that has an outcome here
	decision agree.Value
}

// letter is an encoded agree.Message.
type letter struct {
	ballot
	from *peer
	body []byte
}

func (c *Context) mailbox() *mailbox {
	if c.letters == nil {
		c.letters = &mailbox{parts: map[int][]byte{}}
	}
	return c.letters
}

// Agreements is a rank's end of those of one communicator. Its methods are called within a collective of
// the Twin, whose number is that of the agreement.
type Agreements struct {
	Twin *Context
	of   *Context

	calm    uint64 // a value of Engine.trouble at which no member was gone
	watched uint64 // the last value that Settle has looked into
}

// Agreements makes c's twin. It is called once, and the caller closes the twin when it has closed c.
func (c *Context) Agreements() (*Agreements, error) {
	e := c.e
	e.mu.Lock()
	defer e.unlock()
	if c.closed {
		return nil, ErrClosed
	}
	l := c.lineage.child(twinNumber)
	twin := e.contexts[l.id()]
	if twin == nil {
		twin = e.newContext(l)
	}
	c.twinned = true
	twin.mailbox()
	twin.endEarly()
	twin.adopt(c.group, c.Name)
	return &Agreements{Twin: twin, of: c, calm: math.MaxUint64}, nil
}

// Gone returns the members that this rank knows to be lost, or to have closed the communicator.
func (a *Agreements) Gone() (ranks []int) {
	e := a.Twin.e
	if e.trouble.Load() == a.calm {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for rank, member := range a.Twin.group.members {
		if p := &e.peers[member]; a.of.lacks(p) || a.Twin.lacks(p) {
			ranks = append(ranks, rank)
		}
	}
	if ranks == nil {
		a.calm = e.trouble.Load()
	}
	return ranks
}

// Decide records the outcome of an agreement that the barriers have settled.
func (a *Agreements) Decide(number uint64) {
	e := a.Twin.e
	e.mu.Lock()
	defer e.unlock()
	a.Twin.decide(number, agree.Unanimous())
}

// decide answers those who have asked so far, and leaves the outcome for those who will.
func (c *Context) decide(number uint64, outcome agree.Value) {
	m := c.letters
	m.decided, m.decision = number, outcome
	for _, rank := range outcome.Gone {
		c.e.peers[c.group.members[rank]].told = true
	}
	mail := m.mail
	m.mail = nil
	for _, l := range mail {
		c.takeLetter(l)
	}
}

// Settle runs the consensus of an agreement that the barriers have not settled. Its arguments are those of
// agree.New. After an error this rank has no outcome, and must close the twin.
func (a *Agreements) Settle(ctx context.Context, number uint64, vote agree.Value, accepted bool) (agree.Value, error) {
	c, e := a.Twin, a.Twin.e
	e.mu.Lock()
	defer e.unlock()
	consensus := agree.New(c.group.self, c.group.Size(), vote, accepted, func(to int, m agree.Message) {
		p := &e.peers[c.group.members[to]]
		c.ask(p)
		c.postLetter(p, number, &m)
	})
	a.watched = math.MaxUint64
	for {
		if err := a.update(consensus, number); err != nil {
			return agree.Value{}, err
		}
		if outcome, ok := consensus.Outcome(); ok {
			c.decide(number, outcome)
			if slices.Contains(outcome.Gone, c.group.self) {
				return agree.Value{}, errLeftOut
			}
			return outcome, nil
		}
		if err := a.awaitNews(ctx, consensus); err != nil {
			return agree.Value{}, err
		}
	}
}

// awaitNews waits for a message or a loss. A minority that no launcher looks after does not wait for long.
func (a *Agreements) awaitNews(ctx context.Context, consensus *agree.Consensus) error {
	e, limited := a.Twin.e, ctx
	if !consensus.HasQuorum() && e.config.Fence == nil {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, minorityTime)
		defer cancel()
	}
	if e.await(limited, (*news)(a)) {
		return nil
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("this rank reaches only %d of the %d ranks, and %d that are silent may be going on without it",
		consensus.Count(agree.Present), a.Twin.group.Size(), consensus.Count(agree.Silent)))
}

// update gives the consensus of an agreement what has happened since the last time.
func (a *Agreements) update(consensus *agree.Consensus, number uint64) error {
	c, e, m := a.Twin, a.Twin.e, a.Twin.letters
	if c.closed {
		return ErrClosed
	}
	mail := m.mail
	m.mail = nil
	m.hasMail.Store(false)
	for _, l := range mail {
		from := c.group.Place(l.from.rank)
		message, ok := agree.Decode(l.body, c.group.Size())
		switch {
		case !ok || from < 0:
		case l.number == number:
			consensus.Take(from, message)
		case l.decides: // of a later agreement, which has not waited for this rank
			return errLeftOut
		default:
			m.mail = append(m.mail, l)
		}
	}
	if trouble := e.trouble.Load(); trouble != a.watched {
		a.watched = trouble
		for rank, member := range c.group.members {
			consensus.Lose(rank, c.standing(&e.peers[member]))
		}
	}
	// Where a launcher ends one side of each cut link, no rank goes on until it has.
	if e.config.Fence == nil || consensus.Count(agree.Silent) == 0 {
		consensus.Advance()
	}
	return nil
}

// standing returns that of p in a twin, and has the launcher look into its silence.
func (c *Context) standing(p *peer) agree.Standing {
	switch {
	case !c.lacks(p) || p.rank == c.e.config.Rank:
		return agree.Present
	case c.marks[p.rank]&markClosed != 0 || p.hasEnded():
		return agree.Dead
	}
	if fence := c.e.config.Fence; fence != nil && !p.fenceAsked {
		p.fenceAsked = true
		go fence(p.rank)
	}
	return agree.Silent
}

// news is the Goal of Settle.
type news Agreements

func (n *news) Reached() bool {
	return n.Twin.letters.hasMail.Load() || n.Twin.e.trouble.Load() != n.watched
}

// Context is for the snapshot, which says what communicator a wait is in.
func (n *news) Context() *Context { return n.Twin }

func (c *Context) postLetter(p *peer, number uint64, m *agree.Message) {
	body := m.Encode()
	for part := range slices.Chunk(body, contract.MinBody) {
		body = body[len(part):]
		c.e.post(p, ballot{context: c.id, number: number, more: len(body) > 0, decides: m.Kind == agree.Decide}.encode(), part)
	}
}

// takeBallot handles a frame of p's in an agreement.
func (c *Context) takeBallot(p *peer, b ballot, part []byte) {
	m := c.mailbox()
	body := append(m.parts[p.rank], part...)
	if b.more {
		m.parts[p.rank] = body
		return
	}
	delete(m.parts, p.rank)
	c.takeLetter(letter{b, p, body})
}

func (c *Context) takeLetter(l letter) {
	switch m := c.letters; {
	case l.number > m.decided:
		m.mail = append(m.mail, l)
		m.hasMail.Store(true)
		if c.e.goals.first != nil {
			c.e.checkGoals()
		}
	case !l.decides:
		c.postLetter(l.from, m.decided, &agree.Message{Kind: agree.Decide, Value: m.decision})
	}
}

package engine

import (
	"encoding/binary"

	"github.com/gorun/gorun/internal/contract"
)

// A rank keeps nothing of a context that it has closed, yet must tell one that is
// over from one that Spawn has still to make. So before its first message in a
// context, and before it sleeps there, a rank says hello with the context's
// lineage, from which the peer can work that out.

const worldID = 2

// lineage names a context: one made by a collective, then the number of each Spawn
// that leads on from it.
type lineage struct {
	root uint64
	path []uint64
}

// derive mixes a parent's ID and a child's number with the finalizer of SplitMix64.
func derive(parent, n uint64) uint64 {
	x := parent + (n+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return max((x^x>>31)&^1, worldID+2)
}

func (l lineage) id() uint64 {
	id := l.root
	for _, n := range l.path {
		id = derive(id, n<<1|1)
	}
	return id
}

func (l lineage) encode() []byte {
	b := binary.LittleEndian.AppendUint64(nil, l.root)
	for _, n := range l.path {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}

func decodeLineage(b []byte) (lineage, bool) {
	if len(b) < 8 || len(b)%8 != 0 || len(b) > 8*(MaxNesting+1) {
		return lineage{}, false
	}
	l := lineage{root: binary.LittleEndian.Uint64(b)}
	for b = b[8:]; len(b) > 0; b = b[8:] {
		l.path = append(l.path, binary.LittleEndian.Uint64(b))
	}
	return l, true
}

type fate uint8

const (
	fateOver fate = iota
	fateOpen
	fateToCome
)

func (e *Engine) fate(l lineage) fate {
	id, state := l.root, fateOver
	c := e.contexts[id]
	if c != nil {
		state = fateOpen
	}
	for _, n := range l.path {
		toCome := state == fateToCome || state == fateOpen && !c.closed && c.starts <= n
		id = derive(id, n<<1|1)
		switch c = e.contexts[id]; {
		case c != nil && c.made:
			state = fateOpen
		case toCome:
			state = fateToCome
		default:
			state = fateOver
		}
	}
	return state
}

// greet makes sure that p knows of c before anything else about c reaches it.
func (c *Context) greet(p *peer) {
	c.marks[p.rank] |= markGreeted
	if c != c.e.world {
		c.hello(p, contract.Quiet)
	}
}

// nudge makes sure that p will say so if it has closed c, or that its link will
// if it has left.
func (c *Context) nudge(p *peer) {
	if c.marks[p.rank]&markNudged != 0 || p.rank == c.e.config.Rank {
		return
	}
	c.marks[p.rank] |= markGreeted | markNudged
	if c != c.e.world || !p.talked && p.Name != "shm" {
		c.hello(p, contract.Urgent)
	}
}

func (c *Context) hello(p *peer, urgency contract.Urgency) {
	c.e.post(p, contract.Header{Kind: kindHello, Urgency: urgency, Context: c.id}, c.lineage.encode())
}

// greeted handles a hello, and returns its context unless that is over.
func (e *Engine) greeted(p *peer, id uint64, body []byte) *Context {
	c := e.context(id)
	if c == nil {
		l, ok := decodeLineage(body)
		if !ok || l.id() != id || e.fate(l) == fateOver {
			e.postClosed(p, id)
			return nil
		}
		c = e.newContext(l)
		e.foretold = append(e.foretold, c)
	}
	c.marks[p.rank] |= markGreeted
	if c.broken != nil {
		c.tell(p)
	}
	return c
}

package gpuipc

import (
	"errors"
	"sync"
	"time"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/gpu"
)

// Before a rank first uses memory on another GPU, it proves that it can. It asks the owner for a
// gpu.Witness, maps and signs that, and has the owner check it.

// proofs is both sides of that exchange.
type proofs struct {
	asking sync.Mutex // held through a proof

	mu        sync.Mutex
	trials    map[pair]*trial
	question  *question            // the one that waits for its answer
	asked     uint64               // how many there have been
	witnesses map[int]*gpu.Witness // made for peers, and not yet checked
}

// pair is a context of this rank, and the site of another GPU.
type pair struct {
	near *gpu.Context
	far  uint64
}

type trial struct {
	settled bool  // under mu
	verdict error // likewise
	backoff       // under asking
}

type question struct {
	peer   int
	about  block
	answer chan []byte
}

// The verdicts that answer noteSigned.
const (
	verdictArrived = "y"
	verdictLost    = "n"
)

// trust returns nil once c has been proved to reach the GPU of a peer's key.
func (m *RMA) trust(peer int, k *key, c *gpu.Context) error {
	p, link := &m.proofs, pair{c, k.site}
	if _, settled, verdict := p.trial(link); settled {
		return verdict
	}
	p.asking.Lock()
	defer p.asking.Unlock()
	t, settled, verdict := p.trial(link)
	if settled {
		return verdict
	}
	if err := t.try(func() (err error) {
		verdict, err = m.prove(peer, k.block, c)
		return err
	}); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	t.settled, t.verdict = true, verdict
	return verdict
}

func (p *proofs) trial(link pair) (t *trial, settled bool, verdict error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trials == nil {
		p.trials = map[pair]*trial{}
	}
	if p.trials[link] == nil {
		p.trials[link] = new(trial)
	}
	t = p.trials[link]
	return t, t.settled, t.verdict
}

// prove fails if the proof could not be held. The peer has memory in b, on the GPU in question.
func (m *RMA) prove(peer int, b block, c *gpu.Context) (verdict, err error) {
	witness, ok := parseKey(m.ask(peer, noteWitness, b))
	if !ok {
		return nil, errNoProof(peer)
	}
	base, mapping, err := m.mappings.acquire(peer, &witness, c)
	if err == nil {
		err = c.Sign(base + witness.offset)
		mapping.Unmap()
	}
	switch answer := string(m.ask(peer, noteSigned, b)); {
	case err != nil:
		return nil, err
	case answer == verdictArrived:
		return nil, nil
	case answer == verdictLost:
		return fault.New(errors.Join(contract.ErrRefused, gpu.ErrLostWrites), "%v cannot use the GPU of rank %d: %v", c.Device(), peer, gpu.ErrLostWrites), nil
	}
	return nil, errNoProof(peer)
}

func errNoProof(peer int) error {
	return fault.New(contract.ErrRefused, "rank %d could not help to test the way to its GPU", peer)
}

// ask sends a note, and returns the rest of its answer, or nil if none comes.
func (m *RMA) ask(peer int, kind byte, about block) []byte {
	p := &m.proofs
	p.mu.Lock()
	p.asked++
	about.id = p.asked // so that a late answer is not taken for this one's
	q := &question{peer, about, make(chan []byte, 1)}
	p.question = q
	p.mu.Unlock()
	if !m.notices.knows(peer) {
		return nil
	}
	m.notices.notify(peer, about.append([]byte{kind}))
	select {
	case answer := <-q.answer:
		return answer
	case <-time.After(proofPatience):
		return nil
	}
}

func (p *proofs) answered(peer int, about block, answer []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if q := p.question; q != nil && q.peer == peer && q.about == about {
		q.answer <- answer
		p.question = nil
	}
}

// offerWitness appends the key of a new witness on the GPU that has b, if one can be made.
func (m *RMA) offerWitness(to []byte, peer int, b block) []byte {
	if !m.notices.knows(peer) {
		return to
	}
	c, err := gpu.Locate(b.base)
	if err != nil {
		return to
	}
	w, err := c.NewWitness()
	if err != nil {
		return to
	}
	if old := m.proofs.swapWitness(peer, w); old != nil {
		old.Release()
	}
	to, _ = m.Register(to, w.Buffer)
	return to
}

// checkWitness appends the verdict on a peer's witness, if there is one.
func (m *RMA) checkWitness(to []byte, peer int) []byte {
	w := m.proofs.swapWitness(peer, nil)
	if w == nil {
		return to
	}
	defer w.Release()
	switch err := w.Check(); {
	case err == nil:
		return append(to, verdictArrived...)
	case errors.Is(err, gpu.ErrLostWrites):
		return append(to, verdictLost...)
	}
	return to
}

func (p *proofs) swapWitness(peer int, w *gpu.Witness) (old *gpu.Witness) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.witnesses == nil {
		p.witnesses = map[int]*gpu.Witness{}
	}
	old, p.witnesses[peer] = p.witnesses[peer], w
	return old
}

// forget ends both sides of any proof with a peer that has gone.
func (p *proofs) forget(peer int) {
	if w := p.swapWitness(peer, nil); w != nil {
		w.Release()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if q := p.question; q != nil && q.peer == peer {
		close(q.answer)
		p.question = nil
	}
}

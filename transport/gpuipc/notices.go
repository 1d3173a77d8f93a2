package gpuipc

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// A driver gives freed memory back only when every peer has closed its mapping.
// An owner cannot know who has one, so it tells all of its host's ranks.
//
// A note is one of these bytes, then a block.
const (
	noteEnded    = iota + 1 // close your mapping of this
	noteRecall              // the same, and answer
	noteReturned            // the answer
)

const noteSize = 1 + blockSize

// notices is the owner's side of that exchange.
type notices struct {
	notify func(peer int, note []byte)

	mu      sync.Mutex
	peers   map[int]bool // true for one that let a recall time out, and has been silent since
	recalls map[block]*recall
}

// recall is a Free that waits.
type recall struct {
	awaited  map[int]struct{}
	answered chan struct{} // closed when awaited is empty
}

// Meet names a rank of this host in another process, which is then told when
// memory that it may have mapped is freed.
func (m *Mover) Meet(peer int) {
	n := &m.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.peers == nil {
		n.peers, n.recalls = map[int]bool{}, map[block]*recall{}
	}
	n.peers[peer] = false
}

// Noted takes a note from a peer's Mover. It may block, so it needs a goroutine of
// its own.
func (m *Mover) Noted(peer int, note []byte) {
	if len(note) != noteSize {
		return
	}
	switch b := parseBlock(note[1:]); note[0] {
	case noteEnded:
		m.mappings.drop(source{peer, b})
	case noteRecall:
		if closed := m.mappings.drop(source{peer, b}); closed != nil {
			<-closed
		}
		m.notices.notify(peer, b.append([]byte{noteReturned}))
	case noteReturned:
		m.notices.returned(peer, b)
	}
}

// announce tells the peers to close their mappings of b.
func (n *notices) announce(b block) { n.send(noteEnded, b) }

func (n *notices) send(kind byte, b block) {
	n.mu.Lock()
	peers := slices.Collect(maps.Keys(n.peers))
	n.mu.Unlock()
	for _, peer := range peers {
		n.notify(peer, b.append([]byte{kind}))
	}
}

// recall tells them too, and waits until they have.
func (n *notices) recall(b block) {
	r := &recall{map[int]struct{}{}, make(chan struct{})}
	n.mu.Lock()
	for peer, silent := range n.peers {
		if !silent {
			r.awaited[peer] = struct{}{}
		}
	}
	waits := len(r.awaited) > 0
	if waits {
		n.recalls[b] = r
	}
	n.mu.Unlock()
	if n.send(noteRecall, b); !waits {
		return
	}

	select {
	case <-r.answered:
	case <-time.After(freePatience):
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.recalls, b)
	for peer := range r.awaited {
		n.peers[peer] = true
	}
}

func (r *recall) excuse(peer int) {
	if _, ok := r.awaited[peer]; ok {
		if delete(r.awaited, peer); len(r.awaited) == 0 {
			close(r.answered)
		}
	}
}

func (n *notices) returned(peer int, b block) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.peers[peer] {
		n.peers[peer] = false
	}
	if r := n.recalls[b]; r != nil {
		r.excuse(peer)
	}
}

func (n *notices) forget(peer int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.peers, peer)
	for _, r := range n.recalls {
		r.excuse(peer)
	}
}

func (n *notices) close() {
	n.mu.Lock()
	peers := slices.Collect(maps.Keys(n.peers))
	n.mu.Unlock()
	for _, peer := range peers {
		n.forget(peer)
	}
}

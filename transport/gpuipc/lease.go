package gpuipc

import "github.com/gorun/gorun/internal/contract"

// lease takes its mappings up without making them more recent. That costs each at most one more
// opening for every turnover of the whole cache.
type lease struct {
	mover    *Mover
	mappings []*mapping
	resumed  bool
}

// NewLease implements contract.Keeper.
func (m *Mover) NewLease() contract.Lease { return &lease{mover: m} }

func (l *lease) Keep(peer int, key []byte) {
	if m := l.mover.unmap(peer, key); m != nil {
		l.mappings = append(l.mappings, m)
	}
}

func (l *lease) Resume() bool {
	c := &l.mover.mappings
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range l.mappings {
		if !m.recent {
			return false
		}
	}
	for _, m := range l.mappings {
		m.users++
	}
	c.stats.Hits += len(l.mappings)
	l.resumed = true
	return true
}

func (l *lease) Suspend() {
	if !l.resumed {
		return
	}
	c := &l.mover.mappings
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range l.mappings {
		m.users--
		c.closeIfIdle(m)
	}
	l.resumed = false
}

func (l *lease) End() {
	l.Suspend()
	clear(l.mappings)
	l.mappings = l.mappings[:0]
}

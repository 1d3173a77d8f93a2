package shm

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// views are the peers' allocations that this rank has mapped, by offset.
type views struct {
	sync.Mutex
	recent  *simplelru.LRU[int64, *view]
	evicted map[int64]*view // still in use
}

type view struct {
	memory []byte
	users  int
}

func (vs *views) open() {
	vs.evicted = map[int64]*view{}
	vs.recent, _ = simplelru.NewLRU(mappings, func(offset int64, v *view) { // fails only for a size below 1
		if v.users > 0 {
			vs.evicted[offset] = v
		} else {
			unmap(v.memory)
		}
	})
}

func (vs *views) close() {
	vs.Lock()
	defer vs.Unlock()
	vs.recent.Purge()
}

// acquire returns an allocation's memory, until release.
func (vs *views) acquire(fd int, x extent) ([]byte, error) {
	vs.Lock()
	defer vs.Unlock()
	v, ok := vs.recent.Get(x.offset)
	if !ok {
		if v = vs.evicted[x.offset]; v == nil {
			memory, err := mapRange(fd, x.offset, x.size)
			if err != nil {
				return nil, err
			}
			v = &view{memory: memory}
		}
		delete(vs.evicted, x.offset)
		vs.recent.Add(x.offset, v)
	}
	v.users++
	return v.memory, nil
}

func (vs *views) release(x extent) {
	vs.Lock()
	defer vs.Unlock()
	if v, ok := vs.recent.Peek(x.offset); ok {
		v.users--
	} else if v := vs.evicted[x.offset]; v != nil {
		if v.users--; v.users == 0 {
			delete(vs.evicted, x.offset)
			unmap(v.memory)
		}
	}
}

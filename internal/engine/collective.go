package engine

import (
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/vec"
)

// CollectiveTag returns the tag of the messages of collective number seq.
func CollectiveTag(seq uint64) int { return int(seq & MaxTag) }

var errTwoAtOnce = fault.Invalid("another goroutine is in a collective on this communicator; give each its own, from Dup or Start")

// Enter starts a collective, which the caller ends with Leave.
func (c *Context) Enter() error {
	if !c.inCollective.CompareAndSwap(0, 1) {
		return errTwoAtOnce
	}
	if c.troubled.Load() && c.Closed() {
		c.Leave()
		return ErrClosed
	}
	return nil
}

// Leave ends a collective.
func (c *Context) Leave() { vec.StoreRelease(&c.inCollective, 0) }

// Trouble changes whenever Revocation or Absence may have something new to say.
func (c *Context) Trouble() uint64 { return c.e.trouble.Load() }

// Absence returns an error if a member has left the job or closed c.
func (c *Context) Absence(rank int) error {
	c.e.mu.Lock()
	defer c.e.mu.Unlock()
	return c.absence(&c.e.peers[c.group.members[rank]])
}

// Ask makes sure that Absence will tell if a member has closed c.
func (c *Context) Ask(rank int) {
	c.e.mu.Lock()
	defer c.e.unlock()
	c.ask(&c.e.peers[c.group.members[rank]])
}

package gpu

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/gpu/driver"
)

// Reach lets c's copies and kernels use the memory of another context of this process, once a
// Witness has shown that they can. Its error is contract.ErrRefused.
func (c *Context) Reach(peer *Context) error {
	if peer == c {
		return nil
	}
	outcome, ok := c.peerAccess.Load(peer)
	if !ok {
		outcome, _ = c.peerAccess.LoadOrStore(peer, sync.OnceValue(func() error {
			if err := c.prove(peer); err != nil {
				return fmt.Errorf("%w: from %v to %v: %w", contract.ErrRefused, c.device, peer.device, err)
			}
			return nil
		}))
	}
	return outcome.(func() error)()
}

func (c *Context) prove(peer *Context) error {
	if err := c.driver.Reach(peer.driver); err != nil || c.device == peer.device {
		return err
	}
	w, err := peer.NewWitness()
	if err != nil {
		return err
	}
	defer w.Release()
	return cmp.Or(c.Sign(w.Addr), w.Check())
}

// Witness is memory on which a peer shows that it can reach this GPU. On machines with broken
// PCIe routing, drivers grant peer access and the writes are then lost.
//
// Its first half is random. The peer's kernel copies that to the second half, and the owner looks.
type Witness struct {
	contract.Buffer
	pattern []byte
}

// NewWitness returns one that lasts until Release.
func (c *Context) NewWitness() (*Witness, error) {
	q, err := c.aside(contract.ToHost)
	if err != nil {
		return nil, err
	}
	b, err := q.Scratch(2 * witnessSize)
	if err != nil {
		return nil, err
	}
	content := make([]byte, b.Len)
	_, _ = rand.Read(content[:witnessSize]) // it never fails
	if err := q.copyNow(b, b, contract.Host(content)); err != nil {
		q.Unscratch(b)
		return nil, err
	}
	return &Witness{b, content[:witnessSize]}, nil
}

// Sign does the peer's part, on a witness that lies at addr in c.
func (c *Context) Sign(addr uint64) error {
	// A stream of its own, since the caller may be in the middle of a launch on any other.
	q, err := c.newStream(true)
	if err != nil {
		return err
	}
	whole := contract.Buffer{Len: 2 * witnessSize, Space: q, Addr: addr}
	var b contract.Batch
	b.AddCopy(whole.Slice(witnessSize, whole.Len), whole.Slice(0, witnessSize))
	return cmp.Or(q.Launch(&b), q.Close())
}

// ErrUnlinked is the error of Reach between GPUs to which the driver grants no peer access.
var ErrUnlinked = driver.ErrUnlinked

// ErrLostWrites is the error of a Witness that lacks the peer's copy.
var ErrLostWrites = errors.New("the driver grants peer access, but a kernel's writes do not arrive")

// Check does the owner's part.
func (w *Witness) Check() error {
	q, got := StreamOf(w.Buffer), make([]byte, witnessSize)
	if err := q.copyNow(w.Buffer, contract.Host(got), w.Slice(witnessSize, w.Len)); err != nil {
		return err
	}
	if !bytes.Equal(got, w.pattern) {
		return ErrLostWrites
	}
	return nil
}

// Release ends the use of w.
func (w *Witness) Release() { w.Space.Unscratch(w.Buffer) }

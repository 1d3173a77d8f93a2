// Package window is one-sided communication: memory that every rank of a communicator can reach while
// its owner computes. The caller is the origin, and the owner of the part that it names is the target.
//
// There are three ways to a part. One on this host is attached, and takes loads, stores and the
// processor's atomics. Long copies to others are made by the network card where it can (rdma.go). All
// else travels in frames (origin.go), which the target applies as they arrive (target.go). It does
// that with the same atomics, so the ways may be mixed.
package window

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/inuse"
)

// ErrClosed is the error of a call on a window that this rank has closed.
var ErrClosed = fault.Invalid("the window is closed")

// Config describes one rank's end of a window.
type Config struct {
	// Context is the window's own, and has its members. The window closes it.
	Context   *engine.Context
	Allocator contract.Allocator
	Uses      *inuse.Rank

	Type elem.Type
	Size int // of an element
	Len  int // of this rank's part, in elements

	// Invalid is what is wrong with those, or nil. The rank takes part in New all the same.
	Invalid error
}

// Window is one rank's end of a window. Its methods count in elements, and its frames in bytes.
type Window struct {
	Config
	self      int
	targets   []target
	allShared bool // no call needs a frame
	closed    atomic.Bool
	meeting   atomic.Pointer[Meeting] // once this rank has begun to close

	allocation    []byte // a margin, and then part
	part          []byte
	local, remote registration // of part, to this host's ranks and to the network
	holders       holders
	found         [8]byte // the handler's answer to a fetch

	origin
}

// target is what an origin knows of a part.
type target struct {
	len    int
	shared bool
	memory []byte // if it is shared
	route  *contract.Route

	checked atomic.Uint64 // one more than the engine's Trouble when nothing stood in the way
	closed  atomic.Bool   // by either end; it is set before memory is detached

	// A copy by the card holds this for reading, so that the part is not let go under it.
	reach      sync.RWMutex
	attachment contract.Attachment

	key atomic.Pointer[[]byte] // for the card, once the owner has been asked; empty if it has none

	batch
}

// registration is a key with which peers reach this rank's part.
type registration struct {
	rma contract.RMA // nil if there is none
	key []byte
}

// partInfo is what a rank tells the others of its part.
type partInfo struct {
	len, keyLen int64
	key         [contract.MaxKey]byte
}

// Step runs one step of the collective that makes a window.
type Step func(*collective.Call) error

// New makes a window together with the other members.
func New(config Config, step Step) (*Window, error) {
	group := config.Context.Group()
	w := &Window{Config: config, self: group.Rank(), targets: make([]target, group.Size())}
	for rank := range w.targets {
		w.targets[rank].route = w.Context.Engine().Route(group.World(rank))
	}
	w.initOrigin()
	invalid := w.allocate()
	w.Context.Serve(w.serve)

	infos := make([]partInfo, len(w.targets))
	own := &infos[w.self]
	own.len, own.keyLen = int64(w.Len), int64(copy(own.key[:], w.local.key))
	src := elem.AsBytes(infos[w.self:][:1])
	err := step(&collective.Call{
		Pattern: collective.Allgather, Dst: contract.Host(elem.AsBytes(infos)), Src: contract.Host(src),
		Length: len(src), Type: elem.Bytes, Invalid: invalid,
	})
	if err != nil {
		w.Close() // no rank gets past the second step without this one
		return nil, err
	}
	// This step compares the element types, before the lengths are taken to count them.
	if err = step(&collective.Call{Pattern: collective.Allgather, Type: w.Type}); err != nil {
		w.abandon(0, false)
		return nil, err
	}
	w.allShared = true
	for rank := range infos {
		w.attach(rank, &infos[rank])
		w.allShared = w.allShared && w.targets[rank].shared
	}
	return w, nil
}

// allocate makes this rank's part, and the keys to it.
func (w *Window) allocate() (err error) {
	w.holders.ranks = map[int]bool{}
	if w.Invalid != nil || w.Len*w.Size == 0 {
		return w.Invalid
	}
	if w.allocation, err = w.Allocator.Alloc(margin + w.Len*w.Size); err != nil {
		return err
	}
	inuse.Freeable(w.allocation)
	w.part = w.allocation[margin:len(w.allocation):len(w.allocation)]

	var local, remote contract.RMA
	for rank := range w.targets {
		switch route := w.targets[rank].route; {
		case rank == w.self || route.Host == nil:
		case route.Local:
			local, w.holders.ranks[rank] = route.Host, true
		default:
			remote = route.Host
		}
	}
	w.local.open(local, w.part)
	w.remote.open(remote, w.part)
	return nil
}

func (x *registration) open(rma contract.RMA, memory []byte) {
	if rma == nil {
		return
	}
	if key, ok := rma.Register(nil, contract.Host(memory)); ok {
		x.rma, x.key = rma, key
	}
}

func (x *registration) close() {
	if x.rma != nil {
		x.rma.Deregister(x.key)
	}
}

// attach finds the best way to a rank's part. Frames serve where attaching fails, as it may under a limit.
func (w *Window) attach(rank int, c *partInfo) {
	t := &w.targets[rank]
	t.reach.Lock()
	defer t.reach.Unlock()
	t.len = int(c.len)
	sharer, shares := t.route.Host.(contract.Sharer)
	switch {
	case rank == w.self:
		t.shared, t.memory = true, w.part
	case !shares || !t.route.Local || t.closed.Load():
	case t.len*w.Size == 0:
		t.shared = true
	case c.keyLen > 0:
		memory, attachment, err := sharer.Attach(w.Context.Group().World(rank), c.key[:c.keyLen], t.len*w.Size)
		if err == nil {
			t.shared, t.memory, t.attachment = true, memory, attachment
		}
	}
}

// Has reports whether there is such a rank.
func (w *Window) Has(rank int) bool { return uint(rank) < uint(len(w.targets)) }

// Part returns a rank's part, and reports whether this rank can use it in place.
func (w *Window) Part(rank int) ([]byte, bool) {
	if !w.Has(rank) {
		return nil, false
	}
	t := &w.targets[rank]
	return t.memory, t.shared && !t.closed.Load()
}

// Length returns that of a rank's part, or 0 if there is no such rank.
func (w *Window) Length(rank int) int {
	if !w.Has(rank) {
		return 0
	}
	return w.targets[rank].len
}

// admit returns the target of a call on n elements, unless the call cannot be made.
func (w *Window) admit(ctx context.Context, rank, offset, n int) (*target, error) {
	t := &w.targets[rank]
	if offset < 0 || offset > t.len-n {
		return nil, fault.Invalid("%d elements at offset %d lie outside the %d of rank %d's part", n, offset, t.len, rank)
	}
	if trouble := w.Context.Trouble() + 1; t.checked.Load() != trouble || t.closed.Load() {
		if err := w.obstacle(rank); err != nil {
			return nil, err
		}
		t.checked.Store(trouble)
	}
	return t, ctx.Err()
}

// obstacle returns why a rank's part cannot be reached, or nil.
func (w *Window) obstacle(rank int) error {
	if err := w.refusal(); err != nil {
		return err
	}
	if w.targets[rank].closed.Load() {
		return closedBy(rank)
	}
	return w.Context.Absence(rank)
}

func closedBy(rank int) error {
	return fault.Blame(rank, fault.ErrRankGone, "rank %d is gone: it has closed this window", rank)
}

// refusal returns why no part can be reached, or nil.
func (w *Window) refusal() error {
	if w.closed.Load() {
		return ErrClosed
	}
	return w.Context.Revocation(0)
}

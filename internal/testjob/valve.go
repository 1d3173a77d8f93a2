package testjob

import (
	"sync/atomic"

	"github.com/gorun/gorun/internal/contract"
)

// Valve is a link that counts its frames, and takes none while it is shut, as if the peer were stopped.
type Valve struct {
	contract.Link
	Shut   atomic.Bool
	Frames atomic.Int64

	wake func()
}

// Start implements contract.Link.
func (v *Valve) Start(wake func()) {
	v.wake = wake
	v.Link.Start(wake)
}

// Send implements contract.Link.
func (v *Valve) Send(peer int, h *contract.Header, body *contract.Body) contract.Outcome {
	if v.Shut.Load() {
		return contract.Refused
	}
	v.Frames.Add(1)
	return v.Link.Send(peer, h, body)
}

// Open lets frames pass again, and wakes the rank to send them.
func (v *Valve) Open() {
	v.Shut.Store(false)
	v.wake()
}

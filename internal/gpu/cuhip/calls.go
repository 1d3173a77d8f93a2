// Package cuhip is what CUDA's driver API and HIP's runtime have in common: the
// same calls, constants and error numbers under different names. Packages cuda
// and hip supply the names, and the few calls that differ.
package cuhip

import (
	"fmt"
	"sync"

	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/native"
)

// The constants that both vendors share. Tests compare them with each one's headers.
const (
	OutOfMemory        = 2
	NoDevice           = 100
	NotReady           = 600
	PeerAlreadyEnabled = 704

	StreamNonBlocking = 1
	HostPortable      = 1 // pinned for every context
	LazyPeerAccess    = 1
	StreamPerThread   = 2 // a handle
	EventNoTiming     = 2
	HandleDMABuf      = 1

	// UrgentPriority is above the default, which is 0, for both vendors.
	UrgentPriority = -1
)

// Calls are the functions whose arguments are the same for both vendors.
type Calls struct {
	Synchronize                    native.Func // ()
	Alloc, Free                    native.Func // (*addr, size), (addr)
	AllocHost, FreeHost            native.Func // (*ptr, size, flags), (ptr)
	Register, Unregister           native.Func // (ptr, size, flags), (ptr)
	NewStream, CloseStream, Query  native.Func // (*stream, flags, priority), (stream), (stream)
	NewEvent, Record, QueryEvent   native.Func // (*event, flags), (event, stream), (event)
	Fill8, Fill32                  native.Func // (addr, value, count, stream)
	Export, Import, Unimport       native.Func // (*handle, addr), (*addr, handle, flags), (addr)
	Load, Unload, Function, Launch native.Func // (*module, code), (module), (*function, module, name), see Launch

	RangeHandle native.Func // (*fd, addr, size, type, flags); from CUDA 11.7 and ROCm 7 on
}

// Vendor is one of the two libraries.
type Vendor struct {
	*Calls

	// Get and Set read and write the calling thread's current context (CUDA) or
	// device (HIP). None is what Get gives on a thread that has no such thing.
	Get, Set *native.Func
	None     uintptr

	// ImportFlags is the last argument of Import.
	ImportFlags uint32

	// ActiveNullQuery says that a query of the null stream may itself queue work and report that as
	// unfinished, so polling it may never end.
	ActiveNullQuery bool

	// Describe gives the vendor's words for a failure that has just happened on
	// this thread.
	Describe func(f *native.Frame, status int32) string

	importer importer
	images   sync.Map // driver.Module → its code, which HIP reads after loading it
}

// Error is a call that failed.
type Error struct {
	Call   string
	Status int32
	Text   string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (error %d)", e.Call, e.Text, e.Status) }

// Is makes the vendor's lack of memory driver.ErrOutOfMemory.
func (e *Error) Is(target error) bool {
	return target == driver.ErrOutOfMemory && e.Status == OutOfMemory
}

// Check turns the status that fn returned into an error.
func (v *Vendor) Check(f *native.Frame, fn *native.Func, status int32) error {
	if status == 0 {
		return nil
	}
	return &Error{fn.Name, status, v.Describe(f, status)}
}

// Do calls fn.
func (v *Vendor) Do(f *native.Frame, fn *native.Func, args ...uintptr) error {
	return v.Check(f, fn, f.Status(fn, args...))
}

package proc

import (
	"errors"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Self is this executable, even if its file has been removed.
const Self = "/proc/self/exe"

// Reaper starts children and waits for them all on one thread, where os.Process
// would take a thread and a descriptor for each. It also adopts their orphans.
// A process has one Reaper, and starts no child without it.
type Reaper struct {
	starting sync.RWMutex // held for reading from a fork until its entry in onExit
	onExit   sync.Map     // pid to func(syscall.WaitStatus)
	started  chan struct{}
}

// NewReaper returns the Reaper of this process.
func NewReaper() *Reaper {
	// Without this, only what leaves its process group is overlooked.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	r := &Reaper{started: make(chan struct{}, 1)}
	go r.reap()
	return r
}

// Start starts a child, and calls onExit on a new goroutine when it has ended.
func (r *Reaper) Start(path string, argv []string, attr *syscall.ProcAttr, onExit func(syscall.WaitStatus)) (pid int, err error) {
	r.starting.RLock()
	defer r.starting.RUnlock()
	if pid, err = syscall.ForkExec(path, argv, attr); err != nil {
		return 0, err
	}
	r.onExit.Store(pid, onExit)
	select {
	case r.started <- struct{}{}:
	default:
	}
	return pid, nil
}

func (r *Reaper) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil {
			if errors.Is(err, syscall.ECHILD) {
				<-r.started
			}
			continue
		}
		entry, ok := r.onExit.LoadAndDelete(pid)
		if !ok { // an orphan, or a child that was quicker than Start
			r.starting.Lock()
			entry, _ = r.onExit.LoadAndDelete(pid)
			r.starting.Unlock()
		}
		if onExit, ok := entry.(func(syscall.WaitStatus)); ok {
			go onExit(status)
		}
	}
}

// childless reports whether this process has no child, adopted ones included.
func childless() bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return errors.Is(err, unix.ECHILD)
}

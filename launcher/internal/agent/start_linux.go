package agent

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/cpus"
	"github.com/gorun/gorun/launcher/internal/proc"
)

// setting is what all ranks of the host start with.
type setting struct {
	door    door
	stdin   uintptr // of rank 0
	nothing uintptr // the stdin of all but rank 0
	env     []string
	shares  [][]int // nil if ranks are not bound
}

// startRanks returns when every rank has started, or never will. The threads
// that started them live until finished is closed, because a rank gets its
// parent-death signal when its parent thread ends.
func (a *Agent) startRanks(door door, finished <-chan struct{}) {
	defer proc.Close(door.outside)
	stdin, nothing, err := a.inputs(door)
	if err != nil {
		a.cannotStart(err)
		return
	}
	defer proc.Close(stdin, nothing)

	root, allowed := os.DirFS("/"), cpus.Allowed()
	s := &setting{door: door, stdin: uintptr(stdin), nothing: uintptr(nothing), env: a.environment(cpus.Usable(root, len(allowed)))}
	if a.start.Bind {
		s.shares = cpus.Share(root, allowed, len(a.ranks))
	}

	var started sync.WaitGroup
	var next atomic.Int64
	var failed sync.Once
	for range min(len(a.ranks), len(allowed), a.starters) {
		started.Add(1)
		go func() {
			runtime.LockOSThread() // for good: the thread's affinity is changed
			for turn := int(next.Add(1)) - 1; turn < len(a.ranks) && !a.isStopped(); turn = int(next.Add(1)) - 1 {
				if err := a.startRank(inTurn(turn, len(a.ranks), len(allowed)), s); err != nil {
					failed.Do(func() { a.cannotStart(err) })
					break
				}
			}
			started.Done()
			<-finished
		}()
	}
	started.Wait()
}

// inTurn returns the rank that is started at a turn. Where ranks are bound to shared CPUs,
// neighbours have the same one, so starting them in order would leave the others idle.
func inTurn(turn, ranks, cpus int) int {
	if ranks%cpus != 0 {
		return turn
	}
	return turn%cpus*(ranks/cpus) + turn/cpus
}

// inputs returns the standard input of rank 0 and that of the others, as descriptors above
// the door and above all that the agent is going to need, for two reasons.
//
// Between fork and exec, Go takes the descriptor after the highest that it hands over for
// a pipe of its own, and must not take the door.
//
// And a process with threads waits milliseconds for the kernel each time that its table of
// descriptors doubles. This grows the table at one go, and the ranks start with one as large.
func (a *Agent) inputs(door door) (stdin, nothing int, err error) {
	if a.start.Ranks[0] == 0 {
		defer proc.Close(a.Stdin)
	}
	null, err := syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return -1, -1, fmt.Errorf("%s: %w", os.DevNull, err)
	}
	defer proc.Close(null)
	high := [filesInput]int{null, null}
	if a.start.Ranks[0] == 0 {
		high[0] = a.Stdin
	}
	for i, fd := range high {
		if high[i], err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, max(door.outside, Files(len(a.ranks))-filesInput)); err != nil {
			proc.Close(high[:i]...)
			return -1, -1, fmt.Errorf("cannot copy a descriptor for the ranks' input: %w", err)
		}
	}
	return high[0], high[1], nil
}

func (a *Agent) cannotStart(err error) {
	notice := &control.Notice{Text: fmt.Sprintf("cannot start %s: %v", a.start.Program.Name, err), Status: control.StatusCannotRun}
	switch {
	case errors.Is(err, syscall.ENOENT):
		notice.Text += ": is its interpreter or dynamic loader missing?"
		notice.Status = control.StatusNotFound
	case errors.Is(err, syscall.ENOEXEC):
		notice.Text += ": it is built for another kind of machine, or is a script without a #! line"
	case errors.Is(err, syscall.EAGAIN):
		notice.Text += ": raise the limit on processes (ulimit -u), or start fewer ranks"
	}
	a.Emit(&control.Message{Notice: notice})
}

// environment returns the variables that are the same for all ranks here.
func (a *Agent) environment(cores int) []string {
	entries := slices.Concat(os.Environ(), a.start.Env, []string{
		control.EnvSize + "=" + strconv.Itoa(a.start.Size),
		control.EnvLocalSize + "=" + strconv.Itoa(len(a.ranks)),
		control.EnvCores + "=" + strconv.Itoa(cores),
		a.mark,
	})
	// The last entry of a name counts, and startRank adds these three.
	seen := map[string]bool{control.EnvRank: true, control.EnvLocalRank: true, control.EnvDoor: true}
	var env []string
	for _, entry := range slices.Backward(entries) {
		if name, _, _ := strings.Cut(entry, "="); !seen[name] && entry != "GOMAXPROCS=" {
			seen[name] = true
			env = append(env, entry)
		}
	}
	slices.Reverse(env)
	if !seen["GOMAXPROCS"] {
		env = append(env, "GOMAXPROCS="+strconv.Itoa(max(minProcs, cores/len(a.ranks))))
	}
	return env
}

func (a *Agent) startRank(local int, s *setting) error {
	number := a.start.Ranks[local]
	recorded := make(chan struct{}) // nothing is heard of a rank until it is guarded
	defer close(recorded)
	files := []uintptr{s.nothing}
	if number == 0 {
		files[0] = s.stdin
	}
	for _, stderr := range []bool{false, true} {
		pipe, childs, err := proc.PipeFrom()
		if err != nil {
			return err
		}
		defer proc.Close(childs)
		files = append(files, uintptr(childs))
		a.mu.Lock()
		a.pipes = append(a.pipes, pipe)
		a.mu.Unlock()
		a.pumps.Go(func() {
			<-recorded
			a.pump(pipe, number, stderr)
		})
	}
	if s.shares != nil {
		// The rank inherits this, so its runtime starts on its own cores. Where a
		// sandbox refuses, it runs unbound.
		_ = cpus.Bind(s.shares[local])
	}
	attr := &syscall.ProcAttr{
		Dir: a.start.Dir,
		Env: append(slices.Clip(s.env),
			control.EnvRank+"="+strconv.Itoa(number),
			control.EnvLocalRank+"="+strconv.Itoa(local),
			control.EnvDoor+"="+control.Door{FD: s.door.outside, Inode: s.door.inode, Rank: number}.String()),
		Files: files,
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	pid, err := a.Reaper.Start(a.Path, append([]string{a.start.Program.Name}, a.start.Args...), attr, func(status syscall.WaitStatus) {
		<-recorded
		a.reaped(local, status)
	})
	if err != nil {
		return err
	}
	a.running.Add(1)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.ranks[local].pid = pid
	a.guard.Add(pid)
	for _, signal := range a.signals {
		_ = syscall.Kill(-pid, signal) // it may have ended already
	}
	if a.isStopped() {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	return nil
}

package agent

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/internal/topology"
	"github.com/gorun/gorun/launcher/internal/cpus"
	"github.com/gorun/gorun/launcher/internal/proc"
	"github.com/gorun/gorun/launcher/internal/program"
)

// setting is what all ranks of the host start with.
type setting struct {
	joinSocket joinSocket
	stdin      uintptr    // of rank 0
	nothing    uintptr    // the stdin of all but rank 0
	envs       [][]string // by program
	shares     [][]int    // the CPUs of each rank
}

// startRanks returns when every rank has started, or never will. The threads
// that started them live until finished is closed, because a rank gets its
// parent-death signal when its parent thread ends.
func (a *Agent) startRanks(joinSocket joinSocket, finished <-chan struct{}) {
	defer proc.Close(joinSocket.outside)
	stdin, nothing, err := a.inputs(joinSocket)
	if err != nil {
		a.cannotStart(&program.Error{Text: err.Error(), Status: control.StatusCannotRun})
		return
	}
	defer proc.Close(stdin, nothing)

	root, allowed := os.DirFS("/"), cpus.Allowed()
	if common := cpus.Common(allowed, a.start.CPUs); len(common) > 0 {
		allowed = common
	}
	s := &setting{joinSocket: joinSocket, stdin: uintptr(stdin), nothing: uintptr(nothing)}
	cores := cpus.Usable(root, len(allowed))
	for i := range a.start.Programs {
		s.envs = append(s.envs, a.environment(&a.start.Programs[i], cores))
	}
	s.shares = a.share(root, allowed, s.envs[0])
	if a.start.ReportBindings {
		bindings := new(control.Bindings)
		for _, share := range s.shares {
			bindings.CPUs = append(bindings.CPUs, cpus.Format(share))
		}
		a.Emit(&control.Message{Bindings: bindings})
	}
	if a.start.DryRun {
		return
	}

	var started sync.WaitGroup
	var next atomic.Int64
	var failed sync.Once
	for range min(len(a.ranks), len(allowed), a.starters) {
		started.Add(1)
		go func() {
			runtime.LockOSThread() // for good: the thread's affinity is changed
			for turn := int(next.Add(1)) - 1; turn < len(a.ranks) && !closed(a.stopped); turn = int(next.Add(1)) - 1 {
				if problem := a.startRank(inTurn(turn, len(a.ranks), len(allowed)), s); problem != nil {
					failed.Do(func() { a.cannotStart(problem) })
					break
				}
			}
			started.Done()
			<-finished
		}()
	}
	started.Wait()
}

// share returns the CPUs of each rank. env says which GPUs they see.
func (a *Agent) share(root fs.FS, allowed []int, env []string) [][]int {
	var gpus []int
	if a.start.Bind != control.BindNone && topology.Nodes(root) != nil { // or else their places do not matter
		gpus = cpus.GPUNodes(root, topology.GPUs(root, variables(env), topology.MayOpen))
	}
	var shares [][]int
	switch a.start.Bind {
	case control.BindCores:
		shares = cpus.NearGPUs(root, cpus.Share(root, allowed, len(a.ranks)), gpus)
	case control.BindNUMA:
		shares = cpus.ByNode(root, allowed, len(a.ranks), gpus)
	case control.BindNone:
	}
	if shares == nil {
		return slices.Repeat([][]int{allowed}, len(a.ranks))
	}
	return shares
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
// the join socket and above all that the agent is going to need, for two reasons.
//
// Between fork and exec, Go takes the descriptor after the highest that it hands over for
// a pipe of its own, and must not take the join socket.
//
// And a process with threads waits milliseconds for the kernel each time that its table of
// descriptors doubles. This grows the table at one go, and the ranks start with one as large.
func (a *Agent) inputs(joinSocket joinSocket) (stdin, nothing int, err error) {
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
		if high[i], err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, max(joinSocket.outside, Files(len(a.ranks))-filesInput)); err != nil {
			proc.Close(high[:i]...)
			return -1, -1, fmt.Errorf("cannot copy a descriptor for the ranks' input: %w", err)
		}
	}
	return high[0], high[1], nil
}

func (a *Agent) cannotStart(problem *program.Error) {
	a.Emit(&control.Message{Notice: &control.Notice{Text: problem.Text, Status: problem.Status}})
}

func (a *Agent) startRank(local int, s *setting) *program.Error {
	number := a.start.Ranks[local]
	which := slices.IndexFunc(a.start.Programs, func(p control.Program) bool { return p.Has(number) })
	p, path := &a.start.Programs[which], a.Paths[which]
	recorded := make(chan struct{}) // nothing is heard of a rank until it is guarded
	defer close(recorded)
	files := []uintptr{s.nothing}
	if number == 0 {
		files[0] = s.stdin
	}
	for _, stderr := range []bool{false, true} {
		pipe, childs, err := proc.PipeFrom()
		if err != nil {
			return program.CannotStart(p, path, err)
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
	// The rank inherits this, so its runtime starts on its own cores. Where a sandbox
	// refuses, it runs unbound.
	_ = cpus.Bind(s.shares[local])
	attr := &syscall.ProcAttr{
		Dir: p.Dir,
		Env: append(slices.Clip(s.envs[which]),
			control.EnvRank+"="+strconv.Itoa(number),
			control.EnvLocalRank+"="+strconv.Itoa(local),
			control.EnvJoinSocket+"="+control.JoinSocket{FD: s.joinSocket.outside, Inode: s.joinSocket.inode, Rank: number}.String()),
		Files: files,
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	pid, err := a.Reaper.StartWatched(path, append([]string{p.Name}, p.Args...), attr, func(status syscall.WaitStatus) {
		<-recorded
		a.reaped(local, status)
	}, func(signal syscall.Signal) { a.halted(local, signal) })
	if err != nil {
		return program.CannotStart(p, path, err)
	}
	a.running.Add(1)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.ranks[local].pid = pid
	a.guard.Add(pid)
	for _, signal := range a.signals {
		_ = syscall.Kill(-pid, signal) // it may have ended already
	}
	if closed(a.stopped) {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	return nil
}

package program

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/proc"
)

// HoldRole is the first argument of a gorun that is to call Hold.
const HoldRole = "--internal-hold"

// IsSource reports whether name is a Go file, or a directory with Go files.
func IsSource(name string) bool {
	info, err := os.Stat(name)
	if err != nil {
		return false
	}
	if !info.IsDir() {
		return strings.HasSuffix(name, ".go")
	}
	entries, _ := os.ReadDir(name)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), ".go") })
}

// Build is an executable that the go command keeps for us.
//
// It is `go run -exec`, with a program that only tells us the path and waits
// for its stdin to end. Unlike go build, that caches the link too.
type Build struct {
	Path  string
	guard *proc.Guard // of go and its work directory, which it leaves if interrupted
	hold  *os.File
	ended chan struct{}
}

// StartBuild builds the Go source name, with the compiler's messages on stderr.
// It gives up when a signal comes.
func StartBuild(r *proc.Reaper, name string, signals <-chan os.Signal) (*Build, *Error) {
	goCommand, problem := Find("go", os.Getenv("PATH"))
	if problem != nil {
		return nil, &Error{name + " is Go source, and the go command is not on PATH: install Go, or name a built program", control.StatusNotFound}
	}
	b := &Build{ended: make(chan struct{})}
	answer, err := b.start(r, goCommand, name)
	if err != nil {
		if b.guard != nil {
			b.guard.Finish()
		}
		return nil, &Error{fmt.Sprintf("cannot build %s: %v", name, err), control.StatusFailed}
	}
	defer func() { _ = answer.Close() }()

	paths := make(chan string, 1)
	go func() {
		path, _ := bufio.NewReader(answer).ReadString(0)
		paths <- strings.TrimSuffix(path, "\x00")
	}()
	select {
	case b.Path = <-paths:
	case signal := <-signals:
		b.guard.Signal(syscall.SIGKILL, nil)
		b.Close()
		number, _ := signal.(syscall.Signal)
		return nil, &Error{"interrupted while building " + name, control.StatusSignal + int(number)}
	}
	if b.Path == "" {
		b.Close()
		return nil, &Error{"cannot build " + name, control.StatusFailed}
	}
	return b, nil
}

// start runs go, and returns its stdout.
func (b *Build) start(r *proc.Reaper, goCommand, name string) (*os.File, error) {
	// From the source's own directory, so that it may be in another module.
	dir, target := name, "."
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		dir, target = filepath.Dir(name), "./"+filepath.Base(name)
	}
	work, err := os.MkdirTemp(os.Getenv("GOTMPDIR"), "gorun.")
	if err != nil {
		return nil, err
	}
	work = absolute(work)
	if b.guard, err = proc.NewGuard(r, "GOTMPDIR="+work, work); err != nil {
		return nil, errors.Join(err, os.Remove(work))
	}
	hold, stdin, errHold := proc.PipeTo()
	answer, stdout, errAnswer := proc.PipeFrom()
	defer proc.Close(stdin, stdout)
	// Descriptor 3 stands for this executable, whose path may be gone or need quoting.
	self, errSelf := os.Open(proc.Self)
	defer func() { _ = self.Close() }()
	if err := cmp.Or(errHold, errAnswer, errSelf); err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GOTMPDIR=") })
	pid, err := r.Start(goCommand, []string{"go", "run", "-exec", "/proc/self/fd/3 " + HoldRole, target}, &syscall.ProcAttr{
		Dir: dir, Env: append(env, "GOTMPDIR="+work),
		Files: []uintptr{uintptr(stdin), uintptr(stdout), 2, self.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true}, // Ctrl-C is for the ranks
	}, func(syscall.WaitStatus) { close(b.ended) })
	if err != nil {
		return nil, err
	}
	b.guard.Add(pid)
	b.hold = hold
	return answer, nil
}

// Close removes the executable, unless that is in go's cache.
func (b *Build) Close() {
	_ = b.hold.Close()
	<-b.ended
	b.guard.Finish()
}

// Hold is what go runs in place of the executable at path.
func Hold(path string) {
	_, _ = os.Stdout.WriteString(path + "\x00") // if gorun has gone, so has stdin
	_, _ = io.Copy(io.Discard, os.Stdin)
}

package program

import (
	"bufio"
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
// for its stdin to end. So even the link is cached, and go removes its own files
// however gorun ends.
type Build struct {
	Path  string
	hold  *os.File
	ended chan struct{}
}

// StartBuild builds the Go source name, with the compiler's messages on stderr.
// It gives up when a signal comes.
func StartBuild(r *proc.Reaper, name string, signals <-chan os.Signal) (*Build, *Error) {
	failed := func(err error) *Error {
		return &Error{fmt.Sprintf("cannot build %s: %v", name, err), control.StatusFailed}
	}
	goCommand, problem := Find("go", os.Getenv("PATH"))
	if problem != nil {
		return nil, &Error{name + " is Go source, and the go command is not on PATH: install Go, or name a built program", control.StatusNotFound}
	}
	// From the source's own directory, so that it may be in another module.
	dir, target := name, "."
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		dir, target = filepath.Dir(name), "./"+filepath.Base(name)
	}
	hold, stdin, err := proc.PipeTo()
	if err != nil {
		return nil, failed(err)
	}
	b := &Build{hold: hold, ended: make(chan struct{})}
	answer, stdout, err := proc.PipeFrom()
	if err != nil {
		return nil, failed(err)
	}
	defer func() { _ = answer.Close() }()
	// Descriptor 3 stands for this executable, whose path may be gone or need quoting.
	self, err := os.Open(proc.Self)
	if err != nil {
		return nil, failed(err)
	}
	defer func() { _ = self.Close() }()
	pid, err := r.Start(goCommand, []string{"go", "run", "-exec", "/proc/self/fd/3 " + HoldRole, target}, &syscall.ProcAttr{
		Dir: dir, Env: os.Environ(), Files: []uintptr{uintptr(stdin), uintptr(stdout), 2, self.Fd()},
	}, func(syscall.WaitStatus) { close(b.ended) })
	proc.Close(stdin, stdout)
	if err != nil {
		return nil, failed(err)
	}

	paths := make(chan string, 1)
	go func() {
		path, _ := bufio.NewReader(answer).ReadString(0)
		paths <- strings.TrimSuffix(path, "\x00")
	}()
	select {
	case b.Path = <-paths:
	case signal := <-signals:
		_ = syscall.Kill(pid, syscall.SIGINT) // the one on which go clears up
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

// Close lets go remove the executable, unless that is in its cache.
func (b *Build) Close() {
	_ = b.hold.Close()
	<-b.ended
}

// Hold is what go runs in place of the executable at path.
func Hold(path string) {
	_, _ = os.Stdout.WriteString(path + "\x00") // if gorun has gone, so has stdin
	_, _ = io.Copy(io.Discard, os.Stdin)
}

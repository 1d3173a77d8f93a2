package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// roomy is more ranks than fit the table of descriptors that a shell passes on.
const roomy = "100"

// showLauncher has rank 0 print the launcher's name and whether it has started again, and then
// what the rank knows of that, its limit on open files, its argument and its input.
const showLauncher = `[ $GORUN_RANK = 0 ] || exit 0
echo $(cat /proc/$PPID/comm) $(grep -cz ^GORUN_ROOM= /proc/$PPID/environ) "[$GORUN_ROOM]" $(ulimit -Sn) "$0" $(cat)`

func TestGorunStartsAgainUnnoticed(t *testing.T) {
	run := func(ranks string) *trial {
		r := command(t, "sh", "-c", `ulimit -Sn 200; exec "$@"`, "-", gorunPath, "-n", ranks, "sh", "-c", showLauncher, "a  b")
		r.Stdin = strings.NewReader("input")
		return r
	}
	run(roomy).ends(0).prints("gorun 1 [] 200 a  b input")
	run("2").ends(0).prints("gorun 0 [] 200 a  b input")

	locked, err := os.Create(filepath.Join(t.TempDir(), "lock"))
	check(t, err)
	r := run(roomy)
	r.ExtraFiles = []*os.File{locked}
	r.ends(0).prints("gorun 0 [] 200 a  b input")
	check(t, locked.Close())
}

func TestARemovedGorunDoesNotStartAgain(t *testing.T) {
	const removed = `cp "$1" "$2"; exec 0<"$2"; rm "$2"; ulimit -Sn 200; exec /proc/self/fd/0 -n ` + roomy + ` sh -c "$3"`
	command(t, "sh", "-c", removed, "-", gorunPath, filepath.Join(t.TempDir(), "gorun"), `[ $GORUN_RANK != 0 ] || ulimit -Sn`).
		ends(0).prints("200")
}

func TestAHostFileIsReadOnce(t *testing.T) {
	r := gorun(t, "--hostfile", "/dev/stdin", "sh", "-c", `[ $GORUN_RANK != 0 ] || echo $GORUN_SIZE`)
	r.Stdin = strings.NewReader("localhost slots=" + roomy + "\n")
	r.ends(0).prints(roomy)
}

func TestStartingAgainKeepsTheDeathSignal(t *testing.T) {
	r := gorun(t, "-n", roomy, "sh", "-c", "echo; exec sleep 600")
	r.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	var parent func()
	parent = func() { // a thread that ends once a rank runs
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			if runtime.LockOSThread(); syscall.Gettid() == os.Getpid() {
				defer runtime.UnlockOSThread()
				parent()
				return
			}
			r.begin().line()
		}()
		<-ended
	}
	parent()
	r.ends(128 + int(syscall.SIGTERM))
}

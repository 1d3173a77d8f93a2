//go:build !linux

package launcher

import (
	"fmt"
	"os"

	"github.com/gorun/gorun/internal/control"
)

// Run runs a job, which it can do only on Linux.
func Run(control.Job) int {
	fmt.Fprintln(os.Stderr, "gorun: jobs run on Linux only: here, run the program by itself as one rank, or test it with package commtest")
	return control.StatusFailed
}

// Assist reports that this process has no part to play for another gorun.
func Assist(control.CommandLine) (status int, ok bool) { return 0, false }

package launcher

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/agent"
	"github.com/gorun/gorun/launcher/internal/doctor"
	"github.com/gorun/gorun/launcher/internal/proc"
	"github.com/gorun/gorun/launcher/internal/program"
	"github.com/gorun/gorun/launcher/internal/remote"
)

// Run runs a job and returns the status to exit with. It takes over the
// process: its signals, its children and its standard files.
func Run(request control.Job) int {
	plan, err := newPlan(request)
	if err != nil {
		return refuse(err, control.StatusUsage)
	}
	if request.DryRun {
		if err := plan.print(os.Stdout); err != nil {
			return refuse(err, control.StatusFailed)
		}
		return 0
	}

	if len(request.HostFiles) == 0 && len(plan.sites) == 1 && isLocal(plan.sites[0]) { // a host file may be a pipe
		proc.MakeRoom(agent.Files(len(plan.siteOf)))
	}

	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	reaper := proc.NewReaper()

	name := request.Command[0]
	path, problem := program.Find(name, searchPath(request.Export))
	if problem != nil && program.IsSource(name) {
		var build *program.Build
		if build, problem = program.StartBuild(reaper, name, signals); problem == nil {
			defer build.Close()
			path, name = build.Path, filepath.Base(build.Path)
		}
	}
	// A program that is not here may still be on every host that needs it.
	if problem != nil && (problem.Status != control.StatusNotFound || slices.ContainsFunc(plan.sites, isLocal)) {
		return refuse(problem, problem.Status)
	}

	start := control.Start{
		Size:    len(plan.siteOf),
		Program: control.Program{Name: name, Path: request.Command[0]},
		Args:    request.Command[1:],
		Env:     exported(request.Export),
		Bind:    !request.NoBind,
		Record:  wish(request),
	}
	_, _ = rand.Read(start.Secret[:]) // documented never to fail
	j := newJob(request, plan, signals)
	if err := j.startRecording(); err != nil {
		return refuse(err, control.StatusUsage)
	}
	if err := j.startSites(reaper, start, path); err != nil {
		j.giveUp(control.StatusFailed, err.Error())
	}
	return j.run()
}

func refuse(err error, status int) int {
	fmt.Fprintln(os.Stderr, "gorun:", err)
	return status
}

// searchPath is the PATH that the ranks will have.
func searchPath(export []string) string {
	for _, entry := range slices.Backward(export) {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			return path
		}
	}
	return os.Getenv("PATH")
}

// exported returns the variables that ranks get on every host: the library's
// settings, and then those of -x.
func exported(export []string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !strings.HasPrefix(entry, "GORUN_") && !strings.HasPrefix(entry, "GOMAXPROCS=")
	})
	for _, entry := range export {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		} else if value, ok := os.LookupEnv(entry); ok {
			env = append(env, entry+"="+value)
		} else {
			fmt.Fprintf(os.Stderr, "gorun: -x %s: it is not set here, so it is not passed on\n", entry)
		}
	}
	return env
}

// examine is gorun doctor. A lack is no failure: jobs run with nearly every one.
func examine(args []string) int {
	if len(args) > 0 {
		return refuse(errors.New("doctor takes no arguments; a program of that name runs as ./doctor"), control.StatusUsage)
	}
	if err := doctor.Run(os.Stdout); err != nil {
		return refuse(err, control.StatusFailed)
	}
	return 0
}

// Assist plays the doctor, or the part for which another gorun has started this
// process, and returns the status to exit with. ok is false if args are a job's.
func Assist(args control.CommandLine) (status int, ok bool) {
	switch {
	case len(args) == 3 && args[0] == proc.GuardRole:
		proc.RunGuard(os.Stdin, args[1], args[2])
	case len(args) == 2 && args[0] == program.HoldRole:
		program.Hold(args[1])
	case len(args) == 2 && args[0] == remote.MatchRole:
		if digest, err := program.Digest(proc.Self); err != nil || digest != args[1] {
			return control.StatusFailed, true
		}
	case len(args) == 2 && args[0] == remote.AgentRole:
		if err := remote.Serve(args[1]); err != nil {
			return refuse(err, control.StatusFailed), true
		}
	case len(args) == 1 && args[0] == doctor.LendRole:
		doctor.Lend()
	case len(args) == 2 && args[0] == doctor.CopyRole:
		if err := doctor.Copy(args[1]); err != nil {
			fmt.Println(err)
			return control.StatusFailed, true
		}
	case len(args) > 0 && args[0] == "doctor":
		return examine(args[1:]), true
	default:
		return 0, false
	}
	return 0, true
}

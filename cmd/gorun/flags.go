package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/internal/diag/report"
)

const usage = `Usage: gorun [flags] PROGRAM [ARGS...] [: -n N PROGRAM [ARGS...]]...
       gorun doctor

Starts PROGRAM as the ranks of one job. PROGRAM is any executable, or a Go
package directory or file, which is built first. gorun doctor says what this
host offers, and what to do about each lack.

For each program (all but -n carry over from the first):
  -n, -np N              number of ranks (default: one for each slot; without
                         hosts, one for each core)
  -H HOST[:SLOTS],...    hosts to run on (default: the allocation of Slurm, PBS,
                         LSF or Grid Engine, or this host)
  --hostfile, -f, -machinefile FILE
                         read hosts from FILE, one a line
  -x NAME[=VALUE]        give a variable to the ranks on every host
  --wdir DIR             start the ranks in DIR

For the job:
  --per-host N           N ranks on each host; also -ppn, -npernode and -N
  --map-by node          deal ranks to the hosts in turn
  --bind-to numa|none    bind each rank to a NUMA node, or not at all (default:
                         core, which is an equal share of the cores)
  --report-bindings      say which CPUs each rank may use
  --tag-output           begin each line of output with [RANK]
  --timeout DURATION     end the job after 90s, 10m, ... with status 124
  --grace DURATION       from SIGTERM to SIGKILL when gorun ends the job
                         (default: 400ms)
  --stall DURATION       say who waits for whom when nothing has moved for this
                         long (default: 60s; 0: never); SIGUSR1 says it now
  --trace FILE           write a timeline of all ranks, for ui.perfetto.dev
  --stats                print the time and bytes of each call and transport
  --keep-going           a rank or host that fails does not end the others
  --restart N            start a job that has failed again, up to N times
  --ssh COMMAND          reach hosts with COMMAND (default: the scheduler's own,
                         or ssh)
  --dry-run              print each rank and its host, and start no rank
  --version, --help

--allow-run-as-root and --oversubscribe are accepted: both always work.

Each rank gets GORUN_RANK, GORUN_SIZE and GORUN_LOCAL_RANK. Rank 0 reads stdin.
gorun exits with the status of the first rank that failed, 128+N for signal N.
`

var errVersion = errors.New("version requested")

// parseFlags reads the command line. What follows a program's name is the program's, up to
// a colon and -n.
func parseFlags(args []string) (control.Job, error) {
	job := control.Job{Grace: control.DefaultGrace, Stall: -1}
	var app control.App
	flags := newFlagSet(&app)
	flags.addJob(&job)
	wantsVersion := flags.Bool("version", false, "")
	rest, err := flags.parse(args, &app)
	if err != nil {
		return job, err
	}
	if *wantsVersion {
		return job, errVersion
	}
	job.Apps = []control.App{app}
	for ranks := app.Ranks; len(rest) > 0; {
		var app control.App
		rest, err = newFlagSet(&app).parse(rest, &app)
		if err != nil {
			return job, fmt.Errorf("after a colon, where only -n, -H, -f, -x and --wdir may stand: %w", err)
		}
		job.Apps, ranks = append(job.Apps, app), ranks+app.Ranks
		switch {
		case job.Apps[0].Ranks == 0:
			return job, errors.New("with several programs, each needs its -n")
		case ranks > control.MaxRanks:
			return job, fmt.Errorf("the programs have more ranks than the limit of %d", control.MaxRanks)
		}
	}
	if !job.DryRun && slices.ContainsFunc(job.Apps, func(app control.App) bool { return len(app.Command) == 0 }) {
		return job, errors.New("no program is named")
	}
	if job.Stall < 0 { // no --stall
		job.Stall, err = report.Stall()
	}
	return job, err
}

type flagSet struct {
	*flag.FlagSet
	refusal error // of a flag that only other launchers have
}

// newFlagSet returns the flags that each program has.
func newFlagSet(app *control.App) *flagSet {
	flags := &flagSet{FlagSet: flag.NewFlagSet("gorun", flag.ContinueOnError)}
	flags.SetOutput(io.Discard)
	flags.refuseForeign()
	flags.value(count(&app.Ranks, 1, "ranks"), "n", "np")
	flags.value(list(&app.Hosts), "H", "host", "hosts")
	flags.value(list(&app.HostFiles), "hostfile", "f", "machinefile")
	flags.value(func(text string) error {
		if name, _, _ := strings.Cut(text, "="); name == "" {
			return errors.New("give NAME or NAME=VALUE")
		}
		return list(&app.Export)(text)
	}, "x")
	flags.value(path(&app.Dir), "wdir", "wd")
	return flags
}

// addJob adds the flags of the whole job.
func (flags *flagSet) addJob(job *control.Job) {
	flags.value(duration(&job.Stall), "stall")
	flags.value(count(&job.PerHost, 1, "ranks"), "per-host", "ppn", "perhost", "npernode", "N")
	flags.value(mapBy(job), "map-by")
	flags.value(bindTo(job), "bind-to")
	flags.value(duration(&job.Timeout), "timeout")
	flags.value(duration(&job.Grace), "grace")
	flags.value(count(&job.Restarts, 0, "restarts"), "restart")
	flags.value(path(&job.Trace), "trace")
	flags.StringVar(&job.SSH, "ssh", "", "")
	flags.BoolVar(&job.Stats, "stats", false, "")
	flags.BoolVar(&job.TagOutput, "tag-output", false, "")
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "")
	flags.BoolVar(&job.DryRun, "dry-run", false, "")
	flags.BoolVar(&job.ReportBindings, "report-bindings", false, "")
	flags.Bool("allow-run-as-root", false, "")
	flags.Bool("oversubscribe", false, "")
}

// parse reads one program's flags and command, and returns what follows its colon.
func (flags *flagSet) parse(args []string, app *control.App) (rest []string, err error) {
	if err := flags.Parse(args); err != nil {
		return nil, cmp.Or(flags.refusal, err)
	}
	app.Command = flags.Args()
	for i := 1; i < len(app.Command); i++ {
		name, _, _ := strings.Cut(app.Command[i], "=")
		if app.Command[i-1] == ":" && slices.Contains([]string{"-n", "-np", "--n", "--np"}, name) {
			app.Command, rest = app.Command[:i-1], app.Command[i:]
		}
	}
	return rest, nil
}

func (flags *flagSet) value(set func(string) error, names ...string) {
	for _, name := range names {
		flags.Func(name, "", set)
	}
}

func list(values *[]string) func(string) error {
	return func(text string) error {
		*values = append(*values, text)
		return nil
	}
}

func count(n *int, least int, of string) func(string) error {
	return func(text string) (err error) {
		*n, err = strconv.Atoi(text)
		if err != nil || *n < least || *n > control.MaxRanks {
			return fmt.Errorf("give a number of %s from %d to %d", of, least, control.MaxRanks)
		}
		return nil
	}
}

func duration(d *time.Duration) func(string) error {
	return func(text string) (err error) {
		*d, err = report.ParseDuration(text)
		return err
	}
}

func path(name *string) func(string) error {
	return func(text string) error {
		if text == "" {
			return errors.New("give a path")
		}
		*name = text
		return nil
	}
}

func mapBy(job *control.Job) func(string) error {
	return func(text string) error {
		policy := strings.TrimSuffix(strings.ToLower(text), ":oversubscribe")
		switch parts := strings.Split(policy, ":"); {
		case policy == "node", policy == "slot", policy == "core":
			job.ByNode = policy == "node"
			return nil
		case len(parts) == 3 && parts[0] == "ppr" && parts[2] == "node":
			return count(&job.PerHost, 1, "ranks")(parts[1])
		}
		return errors.New("give node, slot or ppr:N:node; within a host, ranks get equal shares of the cores, spread over its NUMA nodes")
	}
}

func bindTo(job *control.Job) func(string) error {
	return func(text string) error {
		binding, ok := map[string]control.Binding{"core": control.BindCores, "numa": control.BindNUMA, "none": control.BindNone}[strings.ToLower(text)]
		if !ok {
			return errors.New("give numa, none, or core for the default")
		}
		job.Bind = binding
		return nil
	}
}

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/control"
)

const usage = `Usage: gorun [flags] PROGRAM [ARGS...]

Starts PROGRAM as the ranks of one job. PROGRAM is any executable, or a Go
package directory or file, which is built first.

  -n, -np N              number of ranks (default: one for each slot; without
                         hosts, one for each core)
  -H HOST[:SLOTS],...    hosts to run on (default: the Slurm allocation, or
                         this host)
  --hostfile, -f, -machinefile FILE
                         read hosts from FILE, one a line
  -x NAME[=VALUE]        give a variable to the ranks on every host
  --tag-output           begin each line of output with [RANK]
  --timeout DURATION     end the job after 90s, 10m, ... with status 124
  --keep-going           a rank that fails does not end the others
  --bind-to none         do not bind each rank to its share of the cores
  --ssh COMMAND          reach hosts with COMMAND (default: ssh)
  --dry-run              print each rank and its host, and start nothing
  --version, --help

--allow-run-as-root and --oversubscribe are accepted: both always work.

Each rank gets GORUN_RANK, GORUN_SIZE and GORUN_LOCAL_RANK. Rank 0 reads stdin.
gorun exits with the status of the first rank that failed, 128+N for signal N.
`

var errVersion = errors.New("version requested")

// parseFlags reads up to the program's name: what follows is the program's.
func parseFlags(args []string) (control.Job, error) {
	var job control.Job
	flags := flag.NewFlagSet("gorun", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	value := func(set func(string) error, names ...string) {
		for _, name := range names {
			flags.Func(name, "", set)
		}
	}
	list := func(values *[]string) func(string) error {
		return func(text string) error {
			*values = append(*values, text)
			return nil
		}
	}
	value(func(text string) (err error) {
		if job.Ranks, err = strconv.Atoi(text); err != nil || job.Ranks < 1 || job.Ranks > control.MaxRanks {
			return fmt.Errorf("give a number of ranks from 1 to %d", control.MaxRanks)
		}
		return nil
	}, "n", "np")
	value(list(&job.Hosts), "H", "host", "hosts")
	value(list(&job.HostFiles), "hostfile", "f", "machinefile")
	value(func(text string) error {
		if name, _, _ := strings.Cut(text, "="); name == "" {
			return errors.New("give NAME or NAME=VALUE")
		}
		return list(&job.Export)(text)
	}, "x")
	value(func(text string) (err error) {
		job.Timeout, err = parseDuration(text)
		return err
	}, "timeout")
	value(func(text string) error {
		if job.NoBind = text == "none"; !job.NoBind && text != "core" {
			return errors.New("give none, or core for the default")
		}
		return nil
	}, "bind-to")
	flags.StringVar(&job.SSH, "ssh", "", "")
	flags.BoolVar(&job.TagOutput, "tag-output", false, "")
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "")
	flags.BoolVar(&job.DryRun, "dry-run", false, "")
	flags.Bool("allow-run-as-root", false, "")
	flags.Bool("oversubscribe", false, "")
	wantsVersion := flags.Bool("version", false, "")

	if err := flags.Parse(args); err != nil {
		return job, err
	}
	if *wantsVersion {
		return job, errVersion
	}
	if job.Command = flags.Args(); len(job.Command) == 0 && !job.DryRun {
		return job, errors.New("no program is named")
	}
	return job, nil
}

// parseDuration also takes a bare number of seconds, as mpirun does.
func parseDuration(text string) (time.Duration, error) {
	if strings.Trim(text, ".0123456789") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("give a duration such as 90s or 10m")
	}
	return d, nil
}

// Command bench measures gorun beside Open MPI and MPICH on one host.
//
// It launches the same loops through each contestant in turn, for several rounds,
// and prints the medians, gorun's speed over the fastest peer's, and the targets.
// Beside a missed target it shows what the same work takes with no library (package bare).
// `make bench` builds and runs it. It needs no compiler of its own: copy bin/bench
// and the peers' prefixes to measure another machine.
//
//	bench -rows allreduce,barrier -ranks 4 -sizes 8,1M
//	bench -contestants gorun -with 'new gorun worker=/tmp/worker' -with 'one gorun GOMAXPROCS=1'
//	bench -load results.json -markdown tables.md -svg plot.svg
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stderr)
	if err != nil {
		return err
	}
	var res *results
	if o.load != "" {
		res, err = load(o.load)
	} else {
		res, err = measure(ctx, o, args, stderr)
	}
	if res == nil {
		return err
	}
	// What was measured before an interruption is still reported.
	text := res.markdown(o.brief)
	_, printErr := io.WriteString(stdout, text)
	err = errors.Join(err, printErr)
	if o.markdown != "" {
		err = errors.Join(err, os.WriteFile(o.markdown, []byte(text), 0o644))
	}
	if o.svg != "" {
		err = errors.Join(err, res.writePlot(o.svg))
	}
	if o.load == "" {
		err = errors.Join(err, res.gorunFailures())
	}
	return err
}

func measure(ctx context.Context, o *options, args []string, progress io.Writer) (*results, error) {
	host := describeMachine()
	contestants, err := enlist(ctx, o)
	if err != nil {
		return nil, err
	}
	launches := plan(o, host.CPUs)
	if len(launches) == 0 {
		return nil, errors.New("these flags leave no row to measure")
	}
	res := &results{
		Command: commandLine(args), Date: time.Now().UTC().Format(time.DateOnly), Machine: host,
		Rounds: o.rounds, RowTime: o.rowTime, Patience: o.patience, Contestants: contestants,
	}
	t := tournament{options: o, results: res, progress: progress, spent: map[*record]time.Duration{}}
	return res, t.play(ctx, launches)
}

func commandLine(args []string) string {
	words := []string{"bench"}
	for _, arg := range args {
		if strings.Contains(arg, " ") {
			arg = "'" + arg + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}

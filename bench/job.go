package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// How long a launcher has to end its ranks after SIGTERM, before it is killed.
	grace = 3 * time.Second
	// How many of a failed job's first lines are quoted.
	quotedLines = 4
)

// reading is a row's value in one round, and how long it took to get.
type reading struct {
	value float64
	took  time.Duration
}

// job is one run of a launcher.
type job struct {
	contestant *contestant
	setting    setting
	ranks      int
	rows       []row

	ready    bool
	readings []reading // of the first rows
	chatter  []string
	last     time.Time // when the job last printed something expected
}

// run reads a value for every row, or fails. A job that is silent for cutoff is ended.
func (j *job) run(ctx context.Context, cutoff time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(cutoff, func() { cancel(fmt.Errorf("cut off after %v without a result", cutoff)) })
	defer watchdog.Stop()

	output, sink := io.Pipe()
	cmd := j.contestant.command(ctx, j.setting, j.ranks, j.rows)
	cmd.Stdout, cmd.Stderr = sink, sink
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = grace
	began := time.Now()
	j.last = began
	go func() { sink.CloseWithError(cmd.Run()) }()

	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if expected, err := j.take(lines.Text()); err != nil {
			cancel(err)
		} else if expected {
			watchdog.Reset(cutoff)
		}
	}
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		cancel(err)
		_, _ = io.Copy(io.Discard, output) // until the job has ended; the cause is known
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil && j.ready && j.rows[0].Group == groupStart {
		took := time.Since(began)
		j.readings = []reading{{float64(took), took}}
	}
	if err == nil && len(j.readings) < len(j.rows) {
		err = errors.New("the job ended without a result")
	}
	if err != nil && j.chatter != nil {
		err = fmt.Errorf("%w: %s", err, strings.Join(j.chatter, " / "))
	}
	return err
}

// take reads a line of the job's output.
func (j *job) take(line string) (expected bool, err error) {
	switch f := strings.Fields(line); {
	case len(f) == 3 && f[0] == "ready":
		// A program under the wrong launcher runs as many jobs of one rank.
		if want := fmt.Sprintf("ready %d %s", j.ranks, j.transport()); line != want {
			return false, fmt.Errorf("the job said %q, not %q", line, want)
		}
		j.ready = true
	case len(f) == 3 && f[0] == "result" && j.ready:
		value, err := strconv.ParseFloat(f[2], 64)
		if next := len(j.readings); err != nil || !(value >= 0 && value < 1e18) || next == len(j.rows) || f[1] != j.rows[next].String() {
			return false, fmt.Errorf("the job said %q out of turn", line)
		}
		j.readings = append(j.readings, reading{value, time.Since(j.last)})
	default:
		if text := strings.Trim(line, "- \t"); text != "" && len(j.chatter) < quotedLines {
			j.chatter = append(j.chatter, text)
		}
		return false, nil
	}
	j.last = time.Now()
	return true, nil
}

func (j *job) transport() string {
	switch {
	case j.contestant.peer():
		return "mpi"
	case j.setting.tcp:
		return "tcp"
	}
	return "shm"
}

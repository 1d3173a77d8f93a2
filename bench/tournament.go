package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gorun/gorun/bench/internal/loop"
)

// A job whose rows keep failing is restarted at most this often, so that a
// contestant that hangs on everything does not cost a cutoff for each row.
const maxRestarts = 2

// A job with several times this many ranks a CPU gets as many times the cutoff,
// because the peers need it merely to start.
const startsPerCutoff = 32

// tournament alternates the contestants and keeps their results.
type tournament struct {
	*options
	results  *results
	progress io.Writer
	spent    map[*record]time.Duration
}

func (t *tournament) play(ctx context.Context, launches []*launch) error {
	for _, l := range launches {
		t.results.Rows = append(t.results.Rows, l.rows...)
	}
	if err := t.alternate(ctx, "round", t.results.Contestants, launches); err != nil {
		return err
	}
	return t.holdDuels(ctx, launches)
}

// alternate plays the rounds, which the progress calls by name.
func (t *tournament) alternate(ctx context.Context, name string, all []*contestant, launches []*launch) error {
	began := time.Now()
	for round := range t.rounds {
		for _, l := range launches {
			for i := range all {
				// Nobody always runs first, or on a machine that the same rival has just warmed.
				t.turn(ctx, all[(i+round)%len(all)], l, round)
				if t.json != "" {
					if err := t.results.save(t.json); err != nil {
						return err
					}
				}
				if ctx.Err() != nil {
					return fmt.Errorf("stopped in %s %d: %w", name, round+1, context.Cause(ctx))
				}
			}
			t.say("%6.1f s  %s %d of %d, %d ranks %s", time.Since(began).Seconds(), name, round+1, t.rounds, l.ranks, l.group)
		}
	}
	return nil
}

func (t *tournament) say(format string, args ...any) {
	_, _ = fmt.Fprintf(t.progress, format+"\n", args...) // the results do not depend on it
}

// turn runs the rows of l that c still owes, going on after one that fails.
func (t *tournament) turn(ctx context.Context, c *contestant, l *launch, round int) {
	rows := t.owed(c, l, round)
	for restarts := 0; len(rows) > 0; restarts++ {
		j := job{contestant: c, setting: t.results.Machine.settingFor(l), ranks: l.ranks, rows: rows}
		began, cutoffs := time.Now(), max(l.ranks/(startsPerCutoff*t.results.Machine.CPUs), 1)
		if rows[0].Metric == loop.Duel {
			cutoffs *= duelCutoffs
		}
		err := j.run(ctx, t.cutoff*time.Duration(cutoffs))
		for i, got := range j.readings {
			rec := t.results.open(c, rows[i])
			rec.Values, rec.Rounds = append(rec.Values, got.value), append(rec.Rounds, round)
			if l.group == groupCrowded { // starting so many ranks costs more than their rows
				got.took = time.Since(began)
			}
			t.spent[rec] += got.took
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		// A job that fails after its last result is charged to that row.
		rows = rows[min(len(j.readings), len(rows)-1):]
		t.say("%s failed on %s: %v", c.Name, rows[0].title(), err)
		t.results.open(c, rows[0]).Failure = err.Error()
		rows = rows[1:]
		if !j.ready || restarts == maxRestarts {
			for _, r := range rows {
				t.results.open(c, r).Failure = "not run, because its job kept failing"
			}
			return
		}
	}
}

func (t *tournament) owed(c *contestant, l *launch, round int) []row {
	var rows []row
	for _, r := range l.rows {
		r, ok := c.counterpart(r)
		if ok && !slices.Contains(rows, r) && !t.sitsOut(t.results.find(c, r), round) {
			rows = append(rows, r)
		}
	}
	return rows
}

// sitsOut reports whether a row skips a round. A slow row's few rounds are spread over the run,
// so that it meets the same changes in the machine's load as its rivals.
func (t *tournament) sitsOut(rec *record, round int) bool {
	allowed := max(t.patience, 2*time.Duration(t.rounds)*t.rowTime)
	switch {
	case rec == nil:
		return false
	case rec.Failure != "", rec.Row.Group == groupMemory: // memory hardly varies, and its jobs are the slowest to start
		return true
	case rec.Row.Group == groupStart, rec.Row.Group == groupRate, rec.Row.Metric == loop.Duel, rec.Row.Budget > t.rowTime:
		allowed = longRow * t.patience
	}
	return t.spent[rec] >= allowed*time.Duration(round+1)/time.Duration(t.rounds)
}

package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/bench/internal/loop"
)

// invented has medians from which the ratios follow at a glance.
func invented() *results {
	ours, first, second := &contestant{Name: gorun, Base: gorun}, &contestant{Name: openMPI, Base: openMPI}, &contestant{Name: mpich, Base: mpich}
	res := &results{Contestants: []*contestant{ours, first, second}}
	add := func(op string, bytes int, alloc bool, values ...[]float64) {
		r := row{op, 4, loop.Loop{Op: op, Metric: loop.Time, Bytes: bytes, Alloc: alloc}}
		res.Rows = append(res.Rows, r)
		for i, v := range values {
			res.open(res.Contestants[i], r).Values = v
		}
	}
	add("allreduce", mib, false, []float64{9000, 1000, 2000}, []float64{5000}, []float64{3000, 5000})
	add("allreduce", mib, true, []float64{1001})
	add("bcast", 8, false, []float64{1000}, []float64{500}, []float64{700})
	add("bcast", mib, false, []float64{1000}, []float64{9000}, []float64{8000})
	add(groupCopy, mib, false, []float64{300}, []float64{200})
	return res
}

// wantLines looks for each line in text, whatever its spacing.
func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	squeezed := strings.Join(strings.Fields(text), " ")
	for _, line := range lines {
		if !strings.Contains(squeezed, line) {
			t.Errorf("no line %q in:\n%s", line, text)
		}
	}
}

func TestReportFromSavedResults(t *testing.T) {
	dir := t.TempDir()
	saved, svg := filepath.Join(dir, "results.json"), filepath.Join(dir, "plot.svg")
	if err := invented().save(saved); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), []string{"-load", saved, "-svg", svg}, &out, &out); err != nil {
		t.Fatal(err)
	}
	wantLines(t, out.String(),
		"| allreduce | 4 | kept | 1 MiB | 2.00 | 5.00 | 4.00 | 0.200 | 2.00 | 2 | yes |",
		"| allreduce on Alloc | 4 | kept | 1 MiB | 1.00 | 5.00 | 4.00 | 0.200 | 3.99* | 4 | NO |",
		"| bcast | 4 | kept | 0.50* | 8.00 | 2.00 | 8 B |",
		"gorun meets 3 of 5 targets.")

	text, err := os.ReadFile(svg)
	if err != nil {
		t.Fatal(err)
	}
	var drawn struct {
		Points []struct {
			Y float64 `xml:"cy,attr"`
		} `xml:"g>circle"`
	}
	if err := xml.Unmarshal(text, &drawn); err != nil {
		t.Fatal(err)
	}
	// The ratios 0.5 and 8 span the scale.
	if p := drawn.Points; len(p) != 4 || p[0].Y != panelHeight/2 || p[2].Y != panelHeight || p[3].Y != 0 {
		t.Errorf("the points are at %v", p)
	}
}

func TestFailedRowMeetsNoTarget(t *testing.T) {
	res := invented()
	res.find(res.Contestants[0], res.Rows[0]).Failure = "wrong result"
	wantLines(t, res.markdown(false), "| 2.00 failed | 5.00 | 4.00 | 0.200 | | 2 | NO |", "gorun meets 2 of 5 targets.")
	if err := res.gorunFailures(); err == nil {
		t.Error("gorun's failure is not an error")
	}
}

func TestMissesAreSetAgainstTheBareLoops(t *testing.T) {
	res, limit := invented(), &contestant{Name: bare, Base: bare}
	res.Contestants = append(res.Contestants, limit)
	for i, value := range []float64{100, 900, 800, 0} {
		r, _ := limit.counterpart(res.Rows[i])
		res.open(limit, r).Values = []float64{value}
	}
	wantLines(t, res.markdown(true),
		"| allreduce | 4 | kept | | 2.00 |", "| allreduce on Alloc | 4 | kept | | 3.99† (4.44) |", "| bcast | 4 | kept | 0.50* (0.62) | 8.00 |",
		"gorun meets 3 of 5 targets. It is at the limit of 1 more. Of the other 1, the bare loops miss 1 too.")
}

func TestADuelDecidesTheLimit(t *testing.T) {
	res, limit := invented(), &contestant{Name: bare, Base: bare}
	res.Contestants = append(res.Contestants, limit)
	record := func(r row, values ...float64) {
		r, _ = limit.counterpart(r)
		res.open(limit, r).Values = values
	}
	for i, value := range []float64{100, 900, 800, 1000} {
		record(res.Rows[i], value)
	}
	wantDuels := func(rows ...row) {
		t.Helper()
		for i := range rows {
			rows[i] = rows[i].duel()
		}
		if got := res.duels([]*launch{{rows: res.Rows}, {rows: res.Rows[:1]}}); len(got) != 1 || !slices.Equal(got[0].rows, rows) {
			t.Errorf("the duels are %+v, want one launch of %v", got, rows)
		}
	}
	wantDuels(res.Rows[1], res.Rows[2])
	res.find(res.duellist(), res.Rows[3]).Values = []float64{4000} // which misses no target but the mean's
	wantDuels(res.Rows[1], res.Rows[2], res.Rows[3])

	// They overturn the separate jobs in both directions.
	record(res.Rows[1].duel(), 1.25)
	record(res.Rows[2].duel(), 3, 1.125, 1)
	record(res.Rows[3].duel(), 1.125)
	wantLines(t, res.markdown(true), "| 3.99* (4.99) |", "| bcast | 4 | kept | 0.50† (0.56) | 2.00 | 1.00† (1.12) |")

	if res.find(limit, res.Rows[1].duel()).Failure = "wrong result"; res.gorunFailures() == nil {
		t.Error("a failed duel is not an error, though the result may be gorun's")
	}
}

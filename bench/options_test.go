package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/bench/internal/loop"
)

func titles(t *testing.T, cpus int, flags string) []string {
	t.Helper()
	o, err := parseOptions(strings.Fields(flags), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, l := range plan(o, cpus) {
		for _, r := range l.rows {
			if _, err := loop.Parse(r.String()); err != nil || r.Ranks != l.ranks {
				t.Errorf("a job of %d ranks has the row %v: %v", l.ranks, r, err)
			}
			all = append(all, r.title())
		}
	}
	return all
}

func TestFlagsChooseRows(t *testing.T) {
	for flags, want := range map[string][]string{
		"-rows allreduce -sizes 1M -ranks 3 -input rewritten": {
			"allreduce, 3 ranks, 1 MiB, rewritten", "allreduce on Alloc, 3 ranks, 1 MiB, rewritten",
		},
		"-rows barrier":                    {"barrier, 2 ranks", "barrier, 4 ranks"},
		"-rows crowded -sizes 8":           {"allreduce, 4 ranks a CPU, 24 ranks, 8 B"},
		"-rows start -max-ranks 63":        {"start, barrier and end, 4 ranks"},
		"-rows rate,tcp,-tcp -sizes 8,64M": {"a message, in windows of 64 Isends, 2 ranks, 8 B"},
	} {
		if got := titles(t, 6, flags); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func TestNoRowIsPlannedTwice(t *testing.T) {
	all := titles(t, 16, "")
	slices.Sort(all)
	if distinct := len(slices.Compact(slices.Clone(all))); distinct != len(all) || distinct == 0 {
		t.Errorf("%d rows have %d titles", len(all), distinct)
	}
}

func TestBadFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"-rows allreduse":           "none of",
		"-sizes 6":                  "multiple of 4",
		"-sizes 99999999999999999M": "up to",
		"-ranks 1":                  "from 2",
		"-rounds 0":                 "-rounds",
		"-time 2s":                  "-cutoff",
		"allreduce":                 "unexpected argument",
		"-with x":                   "want a name",
		"-bin /nowhere":             "make bench-build",
		"-load /nowhere":            "/nowhere",
	} {
		if err := run(t.Context(), strings.Fields(flags), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", flags, err, want)
		}
	}
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"8", "64K", "512M", "-4", "K"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := parseSize(text); err == nil && (n < 4 || n > loop.MaxBytes || n%4 != 0) {
			t.Fatalf("parseSize(%q) = %d", text, n)
		}
	})
}

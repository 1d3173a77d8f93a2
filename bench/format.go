package main

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gorun/gorun/bench/internal/loop"
)

func formatSize(bytes int) string {
	switch {
	case bytes == 0:
		return ""
	case bytes%mib == 0:
		return fmt.Sprintf("%d MiB", bytes/mib)
	case bytes%kib == 0:
		return fmt.Sprintf("%d KiB", bytes/kib)
	}
	return fmt.Sprintf("%d B", bytes)
}

// figure gives three significant digits, or all those before the point.
func figure(v float64) string {
	if v == 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', min(max(2-int(math.Floor(math.Log10(v))), 0), 4), 64)
}

func formatValue(metric loop.Metric, v float64) string {
	switch {
	case math.IsNaN(v):
		return ""
	case metric == loop.Allocs:
		return strconv.FormatFloat(v, 'g', -1, 64)
	case metric == loop.Idle:
		return figure(v) + "%"
	case metric == loop.Memory:
		return figure(v/mib) + " MiB"
	}
	return figure(v / 1e3)
}

// formatRatio rounds down, so that a ratio never reads as its target while missing it.
func formatRatio(ratio float64) string {
	if math.IsNaN(ratio) {
		return ""
	}
	return fmt.Sprintf("%.2f", math.Floor(ratio*100+1e-9)/100)
}

// work names a row, but for its ranks and size.
func (r row) work() string {
	name := cmp.Or(map[string]string{
		"pingpong":      "ping-pong",
		"reducescatter": "reduce-scatter",
		"rate":          "a message, in windows of 64 Isends",
		"isend":         "Isend while its receiver computes",
		"compute":       "a computation alone",
		"overlap":       "that computation, with an allreduce behind it",
		groupStart:      "start, barrier and end",
	}[r.Op], r.Op)
	switch {
	case r.Metric == loop.Idle:
		return "CPU use of a rank that waits 1 s"
	case r.Metric == loop.Memory:
		return "memory a rank (PSS), after an " + name
	case r.Metric == loop.Allocs:
		return name + ", allocations a call"
	case r.Metric == loop.Tail:
		return name + ", 99th percentile"
	case r.Metric == loop.TailGC:
		return name + ", 99th percentile, collector busy"
	case r.Group == groupTCP:
		return name + " over TCP"
	case r.Group == groupCrowded:
		return fmt.Sprintf("%s, %d ranks a CPU", name, crowding)
	case r.Alloc:
		return name + " on Alloc"
	}
	return name
}

func (r row) input() string {
	if r.Rewrite {
		return "rewritten"
	}
	return "kept"
}

func (r row) title() string {
	title := fmt.Sprintf("%s, %d ranks", r.work(), r.Ranks)
	if r.Bytes > 0 {
		title += ", " + formatSize(r.Bytes)
	}
	if r.Rewrite {
		title += ", rewritten"
	}
	return title
}

// table is a heading and the lines under it.
type table [][]string

// String writes Markdown that also lines up in a terminal. Empty columns are left
// out, and all but the first are set right.
func (t table) String() string {
	widths := make([]int, len(t[0]))
	for _, line := range t[1:] {
		for i, cell := range line {
			if cell != "" {
				widths[i] = max(widths[i], utf8.RuneCountInString(cell), utf8.RuneCountInString(t[0][i]))
			}
		}
	}
	var b strings.Builder
	for n, line := range t {
		rule := ""
		for i, width := range widths {
			switch {
			case width == 0:
			case i == 0:
				fmt.Fprintf(&b, "| %-*s ", width, line[i])
				rule += "|" + strings.Repeat("-", width+2)
			default:
				fmt.Fprintf(&b, "| %*s ", width, line[i])
				rule += "|" + strings.Repeat("-", width+1) + ":"
			}
		}
		b.WriteString("|\n")
		if n == 0 {
			b.WriteString(rule + "|\n")
		}
	}
	return b.String()
}

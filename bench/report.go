package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// markdown is the report. What sums it up comes last, where a terminal leaves it in view.
func (res *results) markdown(brief bool) string {
	var b strings.Builder
	section := func(title, text string) { fmt.Fprintf(&b, "### %s\n\n%s\n", title, text) }
	section("Method", res.method())

	ours, peers := res.sides()
	all := res.series()
	compared := ours
	if peers == nil && ours != nil {
		compared = ours[1:]
	}
	if !brief || len(compared) == 0 {
		for _, group := range groupNames() {
			rows := slices.DeleteFunc(slices.Concat(all...), func(r row) bool { return r.Group != group })
			if len(rows) > 0 {
				section("Times: "+group, res.times(rows).String())
			}
		}
	}
	for _, c := range compared {
		if all != nil {
			section("Ratios by size: "+c.Name, res.ratios(c, all).String())
		}
	}
	rest := slices.DeleteFunc(slices.Clone(res.Rows), func(r row) bool { return r.sweeps() || (all != nil && r.Group == groupCopy) })
	slices.SortStableFunc(rest, groupOrder)
	if len(rest) > 0 {
		section("Other rows", res.times(rest).String())
	}
	if failures := res.failures(); failures != "" {
		section("Failures", failures)
	}
	if ours != nil && peers != nil {
		b.WriteString(res.score(ours[0], all))
	}
	return b.String()
}

func (res *results) method() string {
	var b strings.Builder
	m := res.Machine
	fmt.Fprintf(&b, "`%s` on %s: %s.\n\n", res.Command, res.Date, m)
	fmt.Fprintf(&b, `- Times are microseconds, from the first rank's start to the last rank's end; ping-pong is one way.
  Each is the median of up to %d alternating rounds, and a round is the median of %v of calls, three at least, after a warm-up.
  A contestant skips rounds, evenly, to spend about %v on a row at most (ten times that for start-up, the message rate, tails, crowded ranks and duels). Every result is checked.
- Bcast, reduce and rewritten input are timed call by call, with a barrier between calls and an agreed instant to start. Other calls run back to back.
- Data is float32, summed. A size is that of the longer buffer, with at least one element a rank. "copy" is every rank copying that much at once in its own memory.
- A ratio is the fastest peer's value over gorun's (with no peer, the first contestant's over the others'), as the median over neighbouring rounds, and * marks a missed target. The bare loops' ratio follows that in brackets, and † stands for * where gorun takes at most %d%% longer than they do. But for start-up, that is from a duel, in which the two take turns in one job. Alloc rows are set against the peers' ordinary memory.
- Ordinary buffers are each language's heap, with no advice to the kernel. Transparent huge pages: %s; for shared memory: %s.
`, res.Rounds, res.RowTime, res.Patience, nearPercent, m.HugePages, m.SharedHugePages)
	for _, c := range res.Contestants {
		usual := c.settings(setting{})
		fmt.Fprintf(&b, "- %s %s: %s", c.Name, c.Version, quoteSettings(usual))
		for _, other := range []struct {
			when string
			setting
		}{{"Over TCP", setting{tcp: true}}, {"With more ranks than CPUs", setting{crowded: true}}} {
			changed := slices.DeleteFunc(c.settings(other.setting), func(s string) bool { return slices.Contains(usual, s) })
			if len(changed) > 0 {
				fmt.Fprintf(&b, " %s: %s", other.when, quoteSettings(changed))
			}
		}
		if c.UCX {
			fmt.Fprintf(&b, " It runs the timed calls up to %s.", formatSize(ucxUpToBytes))
		}
		b.WriteString("\n")
	}
	if m.Cores < m.CPUs {
		b.WriteString("- With more ranks than cores, the peers are bound to hardware threads.\n")
	}
	return b.String()
}

func (c *contestant) settings(s setting) []string {
	flags, env := c.tuning(s)
	if flags == nil {
		return env
	}
	return append([]string{strings.Join(flags, " ")}, env...)
}

func quoteSettings(settings []string) string {
	if len(settings) == 0 {
		return "defaults."
	}
	return "`" + strings.Join(settings, " ") + "`."
}

func (res *results) times(rows []row) table {
	ours, _ := res.sides()
	head := []string{"work", "ranks", "input", "size"}
	for _, c := range res.Contestants {
		head = append(head, c.Name)
	}
	head = append(head, "copy")
	for _, c := range ours {
		if len(ours) == 1 {
			head = append(head, "ratio")
		} else {
			head = append(head, "ratio "+c.Name)
		}
	}
	t := table{append(head, "target", "met")}

	for _, r := range rows {
		var input, copied, target, verdict string
		if r.sweeps() || r.Group == groupCopy {
			input = r.input()
		}
		if r.sweeps() {
			copied = formatValue(r.Metric, res.copyTime(r))
		}
		line := []string{r.work(), strconv.Itoa(r.Ranks), input, formatSize(r.Bytes)}
		for _, c := range res.Contestants {
			if rec := res.find(c, r); rec != nil && rec.Failure != "" {
				line = append(line, strings.TrimSpace(formatValue(r.Metric, rec.median())+" failed"))
			} else {
				line = append(line, formatValue(r.Metric, rec.median()))
			}
		}
		line = append(line, copied)
		for _, c := range ours {
			line = append(line, res.judge(c, r).String())
		}
		if ours != nil {
			var met bool
			if target, met = res.verdict(ours[0], r); target != "" {
				verdict = map[bool]string{true: "yes", false: "NO"}[met]
			}
		}
		t = append(t, append(line, target, verdict))
	}
	return t
}

func sizesOf(all []series) []int {
	var sizes []int
	for _, r := range slices.Concat(all...) {
		sizes = append(sizes, r.Bytes)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// ratios has a line for each series and a column for each size.
func (res *results) ratios(c *contestant, all []series) table {
	sizes := sizesOf(all)
	head := []string{"work", "ranks", "input"}
	for _, size := range sizes {
		head = append(head, formatSize(size))
	}
	t := table{append(head, "geo. mean", "worst at")}
	for _, s := range all {
		cells := make([]string, len(sizes))
		for _, r := range s {
			cells[slices.Index(sizes, r.Bytes)] = res.judge(c, r).String()
		}
		t = append(t, slices.Concat([]string{s[0].work(), strconv.Itoa(s[0].Ranks), s[0].input()}, cells,
			[]string{res.judgeMean(c, s).String(), formatSize(res.worst(c, s).Bytes)}))
	}
	return t
}

// failures lists each contestant's distinct failures.
func (res *results) failures() string {
	type cause struct{ contestant, failure string }
	var order []cause
	rows := map[cause][]row{}
	for _, rec := range res.Records {
		if c := (cause{rec.Contestant, rec.Failure}); rec.Failure != "" {
			if rows[c] == nil {
				order = append(order, c)
			}
			rows[c] = append(rows[c], rec.Row)
		}
	}
	var b strings.Builder
	for _, c := range order {
		more := ""
		if n := len(rows[c]) - 1; n > 0 {
			more = fmt.Sprintf(" and %d more", n)
		}
		fmt.Fprintf(&b, "- %s, on %s%s: %s\n", c.contestant, rows[c][0].title(), more, c.failure)
	}
	return b.String()
}

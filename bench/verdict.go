package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// nearPercent is how much longer than the bare loops gorun may take and count as at their
// limit. Two jobs of one program differ by as much in the smallest rows.
const nearPercent = 15

// verdict gives r's target and whether c meets it. The target is empty where there is none to judge by.
func (res *results) verdict(c *contestant, r row) (target string, met bool) {
	_, peers := res.sides()
	rec := res.find(c, r)
	if rec == nil {
		return "", false
	}
	if most, ok := r.ceiling(); ok {
		return "≤ " + formatValue(r.Metric, most), rec.Failure == "" && rec.median() <= most
	}
	if r.target() == 0 || math.IsNaN(res.least(peers, r)) {
		return "", false
	}
	return strconv.FormatFloat(r.target(), 'g', -1, 64), res.ratio(c, r) >= r.target()
}

// judgment is how a row, or the mean of a series, stands to its target and to its limit.
type judgment struct {
	judged, met  bool
	ratio, limit float64 // the limit is the bare loops' ratio; either may be NaN
	target       float64
}

func (res *results) judge(c *contestant, r row) judgment {
	target, met := res.verdict(c, r)
	return judgment{judged: target != "", met: met, ratio: res.ratio(c, r), limit: res.limitOf(c, r), target: r.target()}
}

func (res *results) judgeMean(c *contestant, s series) judgment {
	_, peers := res.sides()
	j := judgment{limit: s.mean(func(r row) float64 { return res.limitOf(c, r) }), target: meanTarget}
	j.ratio = s.mean(func(r row) float64 { return res.ratio(c, r) })
	j.judged = s[0].judgedByMean() && !slices.ContainsFunc(s, func(r row) bool { return math.IsNaN(res.least(peers, r)) })
	j.met = j.ratio >= meanTarget
	return j
}

func (j judgment) missed() bool  { return j.judged && !j.met }
func (j judgment) atLimit() bool { return j.ratio*(100+nearPercent)/100 >= j.limit }

func (j judgment) String() string {
	switch ratio := formatRatio(j.ratio); {
	case !j.missed() || ratio == "":
		return ratio
	case math.IsNaN(j.limit):
		return ratio + "*"
	case j.atLimit():
		return fmt.Sprintf("%s† (%s)", ratio, formatRatio(j.limit))
	default:
		return fmt.Sprintf("%s* (%s)", ratio, formatRatio(j.limit))
	}
}

// score sums up c's judgments in a line.
func (res *results) score(c *contestant, all []series) string {
	var judgments []judgment
	for _, r := range res.Rows {
		judgments = append(judgments, res.judge(c, r))
	}
	for _, s := range all {
		judgments = append(judgments, res.judgeMean(c, s))
	}
	var met, atLimit, short, beyondBare int
	for _, j := range judgments {
		switch {
		case !j.judged:
		case j.met:
			met++
		case j.atLimit():
			atLimit++
		default:
			if short++; j.limit < j.target {
				beyondBare++
			}
		}
	}
	line := fmt.Sprintf("%s meets %d of %d targets.", c.Name, met, met+atLimit+short)
	if res.limit() != nil {
		line += fmt.Sprintf(" It is at the limit of %d more. Of the other %d, the bare loops miss %d too.", atLimit, short, beyondBare)
	}
	return line + "\n"
}

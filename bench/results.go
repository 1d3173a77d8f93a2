package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/bench/internal/loop"
)

// results is everything that the report and the plot are made from.
type results struct {
	Command     string
	Date        string
	Machine     machine
	Rounds      int
	RowTime     time.Duration
	Patience    time.Duration
	Contestants []*contestant
	Rows        []row
	Records     []*record
}

func (res *results) save(path string) error {
	text, err := json.Marshal(res)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func load(path string) (*results, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var res results
	if err := json.Unmarshal(text, &res); err != nil {
		return nil, fmt.Errorf("%s was not written by -json: %w", path, err)
	}
	if len(res.Contestants) == 0 || slices.Contains(res.Contestants, nil) || slices.Contains(res.Records, nil) {
		return nil, fmt.Errorf("%s was not written by -json: contestants or records are missing", path)
	}
	return &res, nil
}

// find returns the record by which c is compared on r, or nil.
func (res *results) find(c *contestant, r row) *record {
	if r, ok := c.counterpart(r); ok {
		for _, rec := range res.Records {
			if rec.Row == r && rec.Contestant == c.Name {
				return rec
			}
		}
	}
	return nil
}

// open is find, but makes the record if need be.
func (res *results) open(c *contestant, r row) *record {
	rec := res.find(c, r)
	if rec == nil {
		rec = &record{Contestant: c.Name, Row: r}
		res.Records = append(res.Records, rec)
	}
	return rec
}

func (res *results) least(contestants []*contestant, r row) float64 {
	return res.leastOf(contestants, r, (*record).median)
}

func (res *results) leastOf(contestants []*contestant, r row, value func(*record) float64) float64 {
	least := math.NaN()
	for _, c := range contestants {
		if v := value(res.find(c, r)); v < least || math.IsNaN(least) {
			least = v
		}
	}
	return least
}

// sides splits the contestants into those built on gorun and the peers.
func (res *results) sides() (ours, peers []*contestant) {
	for _, c := range res.Contestants {
		if c.peer() {
			peers = append(peers, c)
		} else if c.Base != bare {
			ours = append(ours, c)
		}
	}
	return ours, peers
}

// limit returns the contestant that shows the limits, or nil.
func (res *results) limit() *contestant {
	return res.first(func(c *contestant) bool { return c.Base == bare })
}

func (res *results) first(suits func(*contestant) bool) *contestant {
	if i := slices.IndexFunc(res.Contestants, suits); i >= 0 {
		return res.Contestants[i]
	}
	return nil
}

// ratio is how many times as fast as the fastest peer c is. With no peers, the
// first contestant stands in for them.
func (res *results) ratio(c *contestant, r row) float64 {
	_, rivals := res.sides()
	if rivals == nil && c != res.Contestants[0] {
		rivals = res.Contestants[:1]
	}
	rec := res.find(c, r)
	if _, absolute := r.ceiling(); absolute || r.Op == "compute" || rec == nil || rec.Failure != "" {
		return math.NaN()
	}
	return res.leastOf(rivals, r, func(rival *record) float64 { return rival.over(rec) })
}

// copyTime is how long all of r's ranks take to copy its bytes, each in its own memory.
func (res *results) copyTime(r row) float64 {
	for _, other := range res.Rows {
		if other.Op == groupCopy && other.Metric == loop.Time && other.Ranks == r.Ranks && other.Bytes == r.Bytes && other.Rewrite == r.Rewrite {
			return res.least(res.Contestants, other)
		}
	}
	return math.NaN()
}

// series is the rows that differ only in size.
type series []row

func (res *results) series() []series {
	var all []series
	for _, r := range res.Rows {
		if !r.sweeps() {
			continue
		}
		i := slices.IndexFunc(all, func(s series) bool {
			first := s[0]
			first.Bytes = r.Bytes
			return first == r
		})
		if i < 0 {
			i, all = len(all), append(all, nil)
		}
		all[i] = append(all[i], r)
	}
	slices.SortStableFunc(all, func(a, b series) int { return groupOrder(a[0], b[0]) })
	return all
}

func groupOrder(a, b row) int {
	names := groupNames()
	return slices.Index(names, a.Group) - slices.Index(names, b.Group)
}

// worst returns the row with c's lowest ratio.
func (res *results) worst(c *contestant, s series) (worst row) {
	least := math.Inf(1)
	for _, r := range s {
		if ratio := res.ratio(c, r); ratio < least {
			least, worst = ratio, r
		}
	}
	return worst
}

// mean is the geometric one. If a value is missing, so is the mean.
func (s series) mean(value func(row) float64) float64 {
	logs := 0.0
	for _, r := range s {
		logs += math.Log(value(r))
	}
	return math.Exp(logs / float64(len(s)))
}

// gorunFailures is an error if gorun failed anywhere. A peer's failure is only reported.
func (res *results) gorunFailures() error {
	ours, _ := res.sides()
	for _, rec := range res.Records {
		own := rec.Row.Metric == loop.Duel || slices.ContainsFunc(ours, func(c *contestant) bool { return c.Name == rec.Contestant })
		if rec.Failure != "" && own {
			return fmt.Errorf("%s failed on %s: %s", rec.Contestant, rec.Row.title(), rec.Failure)
		}
	}
	return nil
}

package hosts

import (
	"fmt"
	"strconv"
	"strings"
)

// expand returns the names that a pattern such as "r[1-2]n[01-03,07]" stands for.
func expand(pattern string) ([]string, error) {
	names := []string{""}
	for rest := pattern; rest != ""; {
		text, after, hasRange := strings.Cut(rest, "[")
		numbers := []string{""}
		if rest = ""; hasRange {
			list, tail, closed := strings.Cut(after, "]")
			if !closed {
				return nil, fmt.Errorf("%.60q lacks a closing bracket", pattern)
			}
			var err error
			if numbers, err = expandNumbers(list, maxHosts/len(names)); err != nil {
				return nil, fmt.Errorf("in %.60q, %w", pattern, err)
			}
			rest = tail
		}
		if len(names[0])+len(text) > maxName {
			return nil, fmt.Errorf("%.60q… is longer than a host name can be", pattern)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+text+number)
			}
		}
		names = longer
	}
	for _, name := range names {
		if !isName(name) {
			return nil, fmt.Errorf("%.60q is not a host name", name)
		}
		// No host has such a name, and ssh would take it for an IPv4 address.
		if strings.Trim(name, "0123456789") == "" {
			return nil, fmt.Errorf("%.60q is a number, not a host name: write host:4 or host slots=4", name)
		}
	}
	return names, nil
}

// expandNumbers reads "01-03,07", and refuses more than limit numbers.
func expandNumbers(list string, limit int) ([]string, error) {
	var numbers []string
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 63)
		last, errLast := strconv.ParseUint(to, 10, 63)
		if errFirst != nil || errLast != nil || last < first || len(from) > maxName {
			return nil, fmt.Errorf("%.40q is not a number or a rising range such as 01-08", part)
		}
		if last-first >= uint64(limit-len(numbers)) {
			return nil, fmt.Errorf("the range has more hosts than the limit of %d", maxHosts)
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}

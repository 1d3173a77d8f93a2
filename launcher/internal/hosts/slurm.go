package hosts

import (
	"cmp"
	"fmt"
	"strings"
)

// Allocation returns the hosts of the Slurm allocation that the environment
// describes, or none outside one.
func Allocation(getenv func(string) string) ([]Host, error) {
	nodes := cmp.Or(getenv("SLURM_JOB_NODELIST"), getenv("SLURM_NODELIST"))
	if nodes == "" || cmp.Or(getenv("SLURM_JOB_ID"), getenv("SLURM_JOBID")) == "" {
		return nil, nil
	}
	var list List
	if err := list.AddFlag(nodes); err != nil {
		return nil, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
	}
	// Within a step the first may describe the step, which can have fewer nodes.
	var err error
	for _, name := range []string{"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"} {
		if text := getenv(name); text != "" {
			counts := parseCounts(text, len(list.Hosts))
			if counts == nil {
				err = fmt.Errorf("%s=%.60q does not give a count for each of the %d nodes: name the hosts with -H", name, text, len(list.Hosts))
				continue
			}
			for i, count := range counts {
				list.Hosts[i].Slots = count
			}
			return list.Hosts, nil
		}
	}
	return list.Hosts, err
}

// parseCounts reads Slurm's "2(x3),1". It gives nil unless that is want counts.
func parseCounts(text string, want int) []int {
	var counts []int
	for part := range strings.SplitSeq(text, ",") {
		count, times, repeats := strings.Cut(part, "(x")
		if !repeats {
			times = "1"
		}
		n, errCount := parseSlots(count)
		k, errTimes := parseSlots(strings.TrimSuffix(times, ")"))
		if errCount != nil || errTimes != nil || len(counts)+k > want {
			return nil
		}
		for range k {
			counts = append(counts, n)
		}
	}
	if len(counts) != want {
		return nil
	}
	return counts
}

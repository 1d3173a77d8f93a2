package cpus

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func files(namesAndTexts ...string) fstest.MapFS {
	root := make(fstest.MapFS)
	for i := 0; i < len(namesAndTexts); i += 2 {
		root[namesAndTexts[i]] = &fstest.MapFile{Data: []byte(namesAndTexts[i+1] + "\n")}
	}
	return root
}

// twoSockets has four cores of two threads, numbered across the nodes in turn.
func twoSockets() fstest.MapFS {
	const system = "sys/devices/system/"
	list := []string{system + "node/online", "0-1", system + "node/node0/cpulist", "0,2,4,6", system + "node/node1/cpulist", "1,3,5,7"}
	for cpu := range 8 {
		list = append(list, fmt.Sprintf(system+"cpu/cpu%d/topology/thread_siblings_list", cpu), fmt.Sprintf("%d,%d", cpu%4, cpu%4+4))
	}
	return files(list...)
}

func TestShare(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	for _, c := range []struct {
		root    fstest.MapFS
		allowed []int
		ranks   int
		want    string
	}{
		{twoSockets(), all, 1, "[]"},
		{twoSockets(), all, 2, "[[0 4 2 6] [1 5 3 7]]"},
		{twoSockets(), all, 3, "[[0 4] [2 6] [1 5]]"},
		{twoSockets(), all, 6, "[[0] [4] [2] [1] [5] [3]]"},
		{twoSockets(), all, 9, "[]"},
		{twoSockets(), []int{0, 1, 2}, 6, "[[0] [0] [2] [2] [1] [1]]"},
		{files(), nil, 2, "[]"},
		{twoSockets(), []int{1, 2, 5}, 2, "[[2] [1 5]]"},
		{files(), []int{3, 4, 5, 9}, 2, "[[3 4] [5 9]]"},
	} {
		if got := fmt.Sprint(Share(c.root, c.allowed, c.ranks)); got != c.want {
			t.Errorf("%d ranks on %v: got %s, want %s", c.ranks, c.allowed, got, c.want)
		}
	}
}

func TestUsable(t *testing.T) {
	const self, top = "proc/self/cgroup", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		root fstest.MapFS
		want int
	}{
		"no cgroup":     {files(), 8},
		"no quota":      {files(self, "0::/a", top+"a/cpu.max", "max 100000"), 8},
		"rounded up":    {files(self, "0::/a", top+"a/cpu.max", "250000 100000"), 3},
		"above allowed": {files(self, "0::/", top+"cpu.max", "9900000 100000"), 8},
		"of a parent":   {files(self, "0::/a/b", top+"a/b/cpu.max", "400000 100000", top+"a/cpu.max", "50000 100000"), 1},
		"version 1":     {files(self, "4:cpuset:/x\n3:cpu,cpuacct:/docker/1", top+"cpu/cpu.cfs_quota_us", "200000", top+"cpu/cpu.cfs_period_us", "100000"), 2},
		"version 1 off": {files(self, "3:cpu:/", top+"cpu/cpu.cfs_quota_us", "-1", top+"cpu/cpu.cfs_period_us", "100000"), 8},
	} {
		if got := Usable(c.root, 8); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func FuzzParseList(f *testing.F) {
	for _, text := range []string{"0-3,8\n", "", "3-1", "0-99999999999", "-1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list := parseList(text)
		for _, cpu := range list {
			if cpu < 0 || cpu >= maxCPUs || len(list) > maxCPUs {
				t.Fatalf("%q gave CPU %d among %d", text, cpu, len(list))
			}
		}
	})
}

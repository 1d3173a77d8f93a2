package cpus

import (
	"testing"
	"testing/fstest"
)

func FuzzUsable(f *testing.F) {
	f.Add("0::/job\n", "150000 100000", "")
	f.Add("3:cpu,cpuacct:/../..", "9223372036854775807", "1")
	f.Add("0::\n::", "max 0", "-1")
	f.Fuzz(func(t *testing.T, groups, quota, period string) {
		root := fstest.MapFS{
			"proc/self/cgroup":                    {Data: []byte(groups)},
			"sys/fs/cgroup/cpu.max":               {Data: []byte(quota)},
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":  {Data: []byte(quota)},
			"sys/fs/cgroup/cpu/cpu.cfs_period_us": {Data: []byte(period)},
		}
		if cores := Usable(root, 8); cores < 1 || cores > 8 {
			t.Fatalf("%d of 8 cores are usable", cores)
		}
	})
}

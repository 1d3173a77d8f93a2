package fabric

import (
	"testing"

	"github.com/gorun/gorun/internal/engine"
)

func TestRanksYieldOnlyIfTheyShareCores(t *testing.T) {
	rank := func(kernel, host string, cores byte) introduction {
		return introduction{Identity: kernel + " 0", Placement: host, Cores: []byte{cores}}
	}
	for _, tc := range []struct {
		name, quota string
		all         []introduction
		want        engine.Pace
	}{
		{"a core each", "", []introduction{rank("k", "a", 1), rank("k", "a", 2)}, engine.Dedicated},
		{"one core", "", []introduction{rank("k", "a", 1), rank("k", "a", 1)}, engine.Oversubscribed},
		{"a quota of one core", "1", []introduction{rank("k", "a", 3), rank("k", "a", 3)}, engine.Oversubscribed},
		{"two machines", "1", []introduction{rank("k", "a", 1), rank("l", "b", 1)}, engine.Dedicated},
		{"two hosts of a machine", "1", []introduction{rank("k", "a", 1), rank("k", "b", 2)}, engine.Dedicated},
		{"two hosts on one core", "1", []introduction{rank("k", "a", 1), rank("k", "b", 1)}, engine.Oversubscribed},
	} {
		t.Setenv(envCores, tc.quota)
		if got := pace(tc.all, &tc.all[0]); got != tc.want {
			t.Errorf("%s: the pace is %d, want %d", tc.name, got, tc.want)
		}
	}
}

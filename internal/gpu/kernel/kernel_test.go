package kernel

import (
	"testing"

	"github.com/gorun/gorun/internal/elem"
)

// The results are the same either way, so only this test sees a plan that gives up
// the wide loads.
func TestPlanPacksAllThatIsAligned(t *testing.T) {
	for _, c := range []struct {
		kind        elem.Kind
		size        int
		addresses   []uint64
		head, packs uint64
		threads     int
	}{
		{elem.Float32, 1600, []uint64{256, 4096}, 0, 100, 100},
		{elem.Float32, 1604, []uint64{260, 4116}, 3, 99, 99},
		{elem.Float32, 1600, []uint64{256, 4100}, 0, 0, 400},
		{elem.Float32, 8, []uint64{260, 516}, 0, 0, 2},
		{elem.Uint8, 40, []uint64{1, 17}, 15, 1, 24},
		{elem.Complex64, 160, []uint64{8, 24}, 1, 9, 9},
		{elem.Complex64, 160, []uint64{4, 20}, 0, 0, 20},
	} {
		j := Job{Table: 1}
		threads := j.Plan(Variant{c.kind, elem.Prod}, c.size, 1, c.addresses)
		if j.Head != c.head || j.Packs != c.packs || threads != c.threads || j.Table != 0 {
			t.Errorf("%+v: head %d, packs %d, threads %d, table %d", c, j.Head, j.Packs, threads, j.Table)
		}
	}
}

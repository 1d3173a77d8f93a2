package comm_test

import (
	"context"
	"testing"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/testjob"
)

type countingMapper struct {
	contract.Mapper
	pulls *int
}

func (m countingMapper) Pull(peer int, key []byte, offset int, dst contract.Buffer) error {
	*m.pulls++
	return m.Mapper.Pull(peer, key, offset, dst)
}

// Under the shrunk table any distance is far, and parts of this length are staged only between
// near ranks. It takes two measurements to change a verdict.
func TestRanksFarApartCopyOnce(t *testing.T) {
	const ranks, part, staged = 3, 300, 2
	var pulls [ranks]int
	testjob.RunAltered(t, fabric.Plan{HostOf: make([]int, ranks), Table: coll.Shrunk()}, func(fabrics []*fabric.Fabric) {
		for rank, f := range fabrics {
			f.Resources.Host = countingMapper{f.Resources.Host, &pulls[rank]}
		}
	}, func(ctx context.Context, c *comm.Comm) error {
		for call := range 100 {
			var src, want []byte
			for other := range ranks {
				src = append(src, pattern(part, call+c.Rank(), other)...)
				want = append(want, pattern(part, call+other, c.Rank())...)
			}
			dst := make([]byte, len(want))
			ok(comm.Alltoall(ctx, c, dst, src))
			same("the result", dst, want)
			equal(pulls[c.Rank()], max(call+1-staged, 0)*(ranks-1))
		}
		return nil
	})
}

package comm_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/comm"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/testjob"
	"github.com/gorun/gorun/internal/testjob/settings"
)

type countingMapper struct {
	contract.HostMapper
	pulls *int
}

func (m countingMapper) Pull(peer int, key []byte, offset int, dst contract.Buffer) error {
	*m.pulls++
	return m.HostMapper.Pull(peer, key, offset, dst)
}

// Whichever way starts, a contest tries the other within these calls. One rank works in place
// or disagrees now and then, which must not put the ranks' contests out of step.
func TestBothWaysAreTriedAndGiveTheSame(t *testing.T) {
	const ranks, calls = 3, 60
	for _, part := range []int{200, 300} { // the shrunk table starts them in different ways
		var pulls [ranks]int
		testjob.RunAltered(t, fabric.Plan{HostOf: make([]int, ranks), Table: coll.Shrunk()}, func(fabrics []*fabric.Fabric) {
			for rank, f := range fabrics {
				f.Resources.Host = countingMapper{f.Resources.Host, &pulls[rank]}
			}
		}, func(ctx context.Context, c *comm.Comm) error {
			moved, staged := 0, 0
			for call := range calls {
				var src, want []byte
				for other := range ranks {
					src = append(src, pattern(part, call+c.Rank(), other)...)
					want = append(want, pattern(part, call+other, c.Rank())...)
				}
				dst, before, inPlace := make([]byte, len(want)), pulls[c.Rank()], call%7 == 6
				if short := len(src) - ranks*c.Rank(); call%5 == 4 && !errors.Is(comm.Alltoall(ctx, c, dst[:short], src[:short]), comm.ErrMismatch) {
					t.Error("different lengths were accepted")
				}
				if inPlace && c.Rank() == 1 {
					dst = src
				}
				ok(comm.Alltoall(ctx, c, dst, src))
				if same("the result", dst, want); pulls[c.Rank()] > before {
					moved++
				} else if !inPlace {
					staged++
				}
			}
			if moved == 0 || staged == 0 {
				t.Errorf("parts of %d: %d calls were copied once, and %d staged", part, moved, staged)
			}
			return nil
		})
	}
}

// The lengths are of one class, and on either side of a threshold of the shrunk table.
func TestAMismatchStartsNoRankOffDifferently(t *testing.T) {
	const ranks, short, long = 3, 75, 125
	s := settings.Named(t, "heap-shrunk")
	s.Run(t, s.Plan(t, ranks), func(ctx context.Context, c *comm.Comm) error {
		dst, src := make([]int32, long), slices.Repeat([]int32{1}, long)
		if n := min(short+c.Rank()*long, long); !errors.Is(comm.Allreduce(ctx, c, dst[:n], src[:n], comm.Sum), comm.ErrMismatch) {
			t.Error("different lengths were accepted")
		}
		for range 60 {
			clear(dst)
			ok(comm.Allreduce(ctx, c, dst, src, comm.Sum))
			same("the sum", dst, slices.Repeat([]int32{ranks}, long))
		}
		return nil
	})
}

// countingContender counts the messages that the kernel copies.
type countingContender struct {
	countingMapper
	contract.Contender
}

func TestLongMessagesTryBothWays(t *testing.T) {
	const length, messages = 1 << 20, 30
	s, pulls := settings.Named(t, "shm"), 0
	testjob.RunAltered(t, s.Plan(t, 2), func(fabrics []*fabric.Fabric) {
		route := fabrics[1].Engine.Route(0)
		mapper, _ := route.Host.(contract.HostMapper)
		contender, _ := route.Host.(contract.Contender)
		route.Host = countingContender{countingMapper{mapper, &pulls}, contender}
	}, func(ctx context.Context, c *comm.Comm) error {
		want, got := pattern(length+messages, 1, 2), make([]byte, length)
		for i := range messages {
			if ok(comm.Barrier(ctx, c)); c.Rank() == 0 {
				ok(comm.Send(ctx, c, want[i:][:length], 1, 0))
				continue
			}
			// An offer that waits is accepted by its receiver's own call, as a contest needs.
			_, err := comm.Probe(ctx, c, 0, 0)
			ok(err)
			_, err = comm.Recv(ctx, c, got, 0, 0)
			ok(err)
			same("the message", got, want[i:][:length])
		}
		return nil
	})
	if pulls == 0 || pulls == messages {
		t.Errorf("the kernel copied %d of %d messages", pulls, messages)
	}
}

// A host's ranks keep the keys of one call for the next, and their mappings. Each call here is
// like the last, but for at most one thing on one rank.
func TestARepeatedCallNoticesEveryChange(t *testing.T) {
	t.Run("Alloc", func(t *testing.T) { repeatWithChanges(t, true) })
	t.Run("ordinary", func(t *testing.T) { repeatWithChanges(t, false) })
}

func repeatWithChanges(t *testing.T, alloc bool) {
	const ranks = 3
	longest := map[bool]int{true: 3000, false: 900}[alloc] // the shrunk table has the kernel copy the second
	settings.Each(t, func(t *testing.T, s settings.Setting) {
		if s.Transports != "" && s.Transports != "shm" {
			return
		}
		s.Run(t, s.Plan(t, ranks), func(ctx context.Context, c *comm.Comm) error {
			random := rand.New(rand.NewPCG(1, 2)) // the same on every rank
			fresh := func() []int32 {
				if alloc {
					return shared(t, c, make([]int32, longest+100))
				}
				return make([]int32, longest+100)
			}
			src, dst, at, n, root, verb := fresh(), fresh(), 0, longest, 0, 0
			for call := range 300 {
				if !alloc && call%6 == 0 { // before a contest can turn to staging
					c = must(c.Dup(ctx))
				}
				mine := random.IntN(ranks) == c.Rank()
				switch change, to := random.IntN(16), random.IntN(99); {
				case change == 0 && mine:
					src = fresh()
				case change == 1 && mine:
					dst = fresh()
				case change == 2 && mine:
					src, dst = dst, src
				case change == 3 && mine:
					at = to
				case change == 4:
					n = longest - ranks*to
				case change == 5:
					root = to % ranks
				case change == 6:
					verb = to % 3
				}
				in, out, want := src[at:][:n], dst[:n], make([]int32, n)
				for i := range in {
					in[i], want[i] = int32(call*i+c.Rank()), int32(ranks*call*i+ranks*(ranks-1)/2)
				}
				switch verb {
				case 0:
					ok(comm.Allreduce(ctx, c, out, in, comm.Sum))
				case 1:
					if ok(comm.Reduce(ctx, c, out, in, comm.Sum, root)); c.Rank() != root {
						continue
					}
				default: // the root's part is the longest
					cut := func(rank int) int { return rank*100 + min(max(rank-root, 0), 1)*(n-ranks*100) }
					want = want[cut(c.Rank()):cut(c.Rank()+1)]
					out = out[:len(want)]
					ok(comm.ReduceScatter(ctx, c, out, in, comm.Sum))
				}
				same("the result", out, want)
			}
			return nil
		})
	})
}

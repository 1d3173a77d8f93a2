package coll_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fabric"
	"github.com/gorun/gorun/internal/fault"
)

const never = math.MaxInt32

// forced returns a table that chooses no algorithm that has a threshold, until force allows one.
func forced(force func(t *coll.Table)) *coll.Table {
	t := coll.Shrunk()
	t.Small, t.SmallReduction, t.Piggyback, t.PiggybackOnHost, t.Relayed = 0, 0, 0, 0, 0
	t.Mapped, t.SingleCopy, t.Halving = never, never, never
	if force != nil {
		force(t)
	}
	return t
}

type names = []collective.Name

var (
	oneReader  = names{collective.Gather, collective.Scatter, collective.Alltoall}
	blocks     = append(names{collective.Allgather}, oneReader...)
	scans      = names{collective.Scan, collective.Exscan}
	inLanes    = names{collective.Bcast, collective.Reduce, collective.Allreduce}
	piggybacks = slices.Concat(blocks, scans, inLanes)
	all        = append(names{collective.ReduceScatter}, piggybacks...)

	oneHost      = [][]int{make([]int, 2), make([]int, 3), make([]int, 6)}
	severalHosts = [][]int{{0, 1}, {0, 0, 1, 1}, {0, 1, 2, 0, 1, 2, 1, 1}, {0, 0, 0, 1, 2, 2, 3, 4, 4}, {0, 0, 0, 0, 1, 1, 1}}
)

// The algorithms for device memory have their tests in internal/test/gpusuite.
func TestEachAlgorithmGivesTheReferenceBits(t *testing.T) {
	small := func(t *coll.Table) {
		t.Small, t.SmallReduction, t.Piggyback, t.PiggybackOnHost = never, never, 30<<10, never
	}
	halving := func(t *coll.Table) { t.Halving = 0 }
	relay := func(t *coll.Table) { t.Relayed, t.Direct = never, 0 }
	short, long, wide := []int{1, 6, 17, 70}, []int{17, 128, 333, 1500}, [][]int{make([]int, 35)}
	for _, c := range []struct {
		algorithm       coll.Algorithm
		force           func(t *coll.Table)
		placements      [][]int
		unshared, alloc bool
		patterns        names
		lengths         []int
	}{
		{algorithm: coll.Alone, placements: [][]int{{0}}, patterns: all, lengths: short},
		{algorithm: coll.Small, force: small, placements: oneHost, patterns: all, lengths: append(short, 900)},
		{algorithm: coll.Small, force: small, placements: oneHost, unshared: true, patterns: all, lengths: short},
		{algorithm: coll.Small, force: small, placements: severalHosts, patterns: piggybacks, lengths: short},
		{algorithm: coll.Small, force: small, placements: severalHosts, unshared: true, patterns: piggybacks, lengths: short},
		{algorithm: coll.Pipelined, placements: oneHost, patterns: all, lengths: long},
		{algorithm: coll.Mapped, force: func(t *coll.Table) { t.Mapped = 1 }, placements: oneHost, alloc: true, patterns: all, lengths: long},
		{algorithm: coll.SingleCopy, force: func(t *coll.Table) { t.SingleCopy = 1 }, placements: oneHost, patterns: oneReader[:2], lengths: long},
		{algorithm: coll.SingleCopy, force: func(t *coll.Table) { t.SingleCopy = 1 }, placements: oneHost[:1], patterns: slices.Concat(blocks, inLanes[:1]), lengths: long},
		{algorithm: coll.Direct, placements: oneHost, unshared: true, patterns: slices.Concat(all[:1], blocks, scans, inLanes[1:]), lengths: long},
		{algorithm: coll.Direct, placements: wide, unshared: true, patterns: oneReader, lengths: short[2:3]},
		{algorithm: coll.Direct, placements: severalHosts, patterns: oneReader, lengths: long},
		{algorithm: coll.Relay, force: relay, placements: oneHost, unshared: true, patterns: blocks, lengths: long},
		{algorithm: coll.Relay, force: relay, placements: severalHosts, patterns: oneReader, lengths: long},
		{algorithm: coll.Doubling, placements: oneHost, unshared: true, patterns: inLanes[:1], lengths: long},
		{algorithm: coll.Doubling, placements: severalHosts, patterns: slices.Concat(blocks[:1], scans, inLanes), lengths: long},
		{algorithm: coll.Halving, force: halving, placements: oneHost, unshared: true, patterns: inLanes[:1], lengths: long},
		{algorithm: coll.Halving, force: halving, placements: severalHosts, patterns: slices.Concat(all[:1], inLanes), lengths: long},
		{algorithm: coll.Halving, force: halving, placements: severalHosts, unshared: true, patterns: slices.Concat(all[:1], inLanes), lengths: long},
	} {
		for _, hostOf := range c.placements {
			t.Run(fmt.Sprintf("%v on %v, unshared %v", c.algorithm, hostOf, c.unshared), func(t *testing.T) {
				runJob(t, fabric.Plan{HostOf: hostOf, Unshared: c.unshared, Table: forced(c.force)}, nil, func(ctx context.Context, r *rank) error {
					r.alloc = c.alloc
					return r.checkEach(ctx, c.patterns, c.lengths, c.algorithm)
				})
			})
		}
	}
}

// checkEach checks every form of these patterns.
func (r *rank) checkEach(ctx context.Context, patterns names, lengths []int, algorithm coll.Algorithm) error {
	for _, pattern := range patterns {
		for f := range made + 1 {
			want := algorithm
			switch {
			case f >= unequal && !slices.Contains(blocks, pattern):
				continue
			case f == inPlace && pattern == collective.Alltoall && (want == coll.Mapped || want == coll.SingleCopy):
				want = coll.Pipelined
			}
			for _, n := range lengths {
				if err := r.check(ctx, pattern, f, n, want); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func TestOneRanksOrdinaryMemoryHasAllChooseAgain(t *testing.T) {
	table := forced(func(t *coll.Table) { t.Mapped = 1 })
	runJob(t, fabric.Plan{HostOf: make([]int, 3), Table: table}, nil, func(ctx context.Context, r *rank) error {
		r.alloc = r.self != 0
		return r.checkEach(ctx, slices.Concat(scans, inLanes), []int{333}, coll.Pipelined)
	})
}

// Whatever decides where bytes lie is compared, so ranks that are tuned differently get an error.
func TestRanksThatChooseDifferentlyNeverGetAWrongSum(t *testing.T) {
	for name, c := range map[string]struct {
		hostOf []int
		spoil  func(t *coll.Table)
	}{
		"the algorithm": {[]int{0, 0, 0}, func(t *coll.Table) { t.SmallReduction = never }},
		"the segment":   {[]int{0, 0, 0}, func(t *coll.Table) { t.LeastSegment *= 4 }},
		"the lanes":     {[]int{0, 0, 1, 1}, func(t *coll.Table) { t.LeastShare = never }},
		"halving":       {[]int{0, 1, 2}, func(t *coll.Table) { t.Halving = 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			alter := func(rank int, r *coll.Resources) {
				if rank == 1 {
					r.Table = forced(c.spoil)
				}
			}
			runJob(t, fabric.Plan{HostOf: c.hostOf, Table: forced(nil)}, alter, func(ctx context.Context, r *rank) error {
				err := r.check(ctx, collective.Allreduce, apart, 333, coll.Pipelined)
				if !errors.Is(err, fault.ErrMismatch) || !strings.Contains(err.Error(), "tuned differently") {
					return fmt.Errorf("got %v, want a mismatch", err) //nolint:errorlint // it is no cause
				}
				return r.check(ctx, collective.Allreduce, apart, 1, coll.Small)
			})
		})
	}
}

// grudgingMapper refuses everything after its first few copies and mappings, as a kernel may at any time.
type grudgingMapper struct {
	contract.HostMapper
	allowed int // below zero once it has refused
}

func (m *grudgingMapper) refuses() bool {
	m.allowed--
	return m.allowed < 0
}

func (m *grudgingMapper) Get(peer int, key []byte, offset int, dst contract.Buffer) error {
	if m.refuses() {
		return contract.ErrRefused
	}
	return m.HostMapper.Get(peer, key, offset, dst)
}

func (m *grudgingMapper) Put(peer int, key []byte, offset int, src contract.Buffer) error {
	if m.refuses() {
		return contract.ErrRefused
	}
	return m.HostMapper.Put(peer, key, offset, src)
}

func (m *grudgingMapper) Map(peer int, key []byte, n int, near contract.Buffer) (contract.Buffer, contract.Mapping, error) {
	if m.refuses() {
		return contract.Buffer{}, nil, contract.ErrRefused
	}
	return m.HostMapper.Map(peer, key, n, near)
}

func TestAZeroCopyCallSurvivesARefusalAtEveryPoint(t *testing.T) {
	for algorithm, patterns := range map[coll.Algorithm]names{coll.Mapped: all, coll.SingleCopy: oneReader[:2]} {
		table := forced(func(t *coll.Table) { t.Mapped, t.SingleCopy = 1, 1 })
		for _, pattern := range patterns {
			refusals := 0
			for f := range made + 1 {
				if f >= unequal && !slices.Contains(blocks, pattern) || f == inPlace && pattern == collective.Alltoall {
					continue
				}
				for allowed, refused := 0, true; refused; allowed++ {
					mapper := &grudgingMapper{allowed: allowed}
					alter := func(rank int, r *coll.Resources) {
						if rank == 2 {
							mapper.HostMapper, r.Host = r.Host, mapper
						}
					}
					runJob(t, fabric.Plan{HostOf: make([]int, 3), Table: table}, alter, func(ctx context.Context, r *rank) error {
						r.alloc = algorithm == coll.Mapped
						return r.check(ctx, pattern, f, 300, algorithm)
					})
					refused = mapper.allowed < 0
					if refused {
						refusals++
					}
				}
			}
			if refusals == 0 {
				t.Errorf("%v, %v: nothing was refused", pattern, algorithm)
			}
		}
	}
}

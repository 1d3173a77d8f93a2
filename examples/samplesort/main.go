// Samplesort sorts keys that are spread over the ranks, so that each ends with a range of
// them. A sample of every rank's keys picks the ranges, and keeps them even for skewed keys.
//
//	gorun -n 4 ./examples/samplesort -keys 1000000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gorun/gorun/comm"
)

var count = flag.Uint("keys", 200_000, "the number of keys that each rank starts with")

func main() {
	flag.Parse()
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		random := rand.New(rand.NewPCG(1, uint64(world.Rank())))
		keys := make([]uint64, *count)
		for i := range keys {
			keys[i] = random.Uint64() >> random.IntN(40)
		}
		sorted, err := sort(ctx, world, keys)
		if err != nil {
			return err
		}
		return check(ctx, world, keys, sorted)
	})
}

// sort returns this rank's range of all the keys.
func sort(ctx context.Context, c *comm.Comm, keys []uint64) ([]uint64, error) {
	slices.Sort(keys)
	var sample []uint64
	for i := 0; i < len(keys); i += 1 + len(keys)/(16*c.Size()) {
		sample = append(sample, keys[i])
	}
	samples, err := comm.AllgathervNew(ctx, c, sample)
	if err != nil {
		return nil, err
	}
	sample = slices.Concat(samples...)
	slices.Sort(sample)

	ranges := make([][]uint64, c.Size())
	for rank := c.Size() - 1; rank >= 0 && len(keys) > 0; rank-- {
		first, _ := slices.BinarySearch(keys, sample[len(sample)*rank/c.Size()])
		keys, ranges[rank] = keys[:first], keys[first:]
	}
	if ranges, err = comm.AlltoallvNew(ctx, c, ranges); err != nil {
		return nil, err
	}
	keys = slices.Concat(ranges...)
	slices.Sort(keys)
	return keys, nil
}

// check makes sure that the keys ascend from rank to rank, and that their number and sum are
// unchanged.
func check(ctx context.Context, c *comm.Comm, before, after []uint64) error {
	greatest, earlier := []uint64{0}, []uint64{0}
	change := []uint64{uint64(len(after) - len(before)), 0}
	for _, key := range after {
		greatest[0], change[1] = key, change[1]+key
	}
	for _, key := range before {
		change[1] -= key
	}
	if err := errors.Join(comm.Exscan(ctx, c, earlier, greatest, comm.Max), comm.Allreduce(ctx, c, change, change, comm.Sum)); err != nil {
		return err
	}
	if change[0] != 0 || change[1] != 0 || !slices.IsSorted(append(earlier, after...)) {
		return errors.New("the keys have changed, or are out of order")
	}
	most, err := comm.AllreduceOne(ctx, c, len(after), comm.Max)
	if err == nil && c.Rank() == 0 {
		fmt.Printf("%d ranks sorted %d keys, and none has more than %d: correct\n", c.Size(), c.Size()*len(before), most)
	}
	return err
}

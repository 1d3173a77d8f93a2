package comm_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun/gorun/comm"
)

// These run without a launcher, as jobs of one rank. Under gorun they work on any number.

func Example() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		x := []float64{1, 2, 3}
		if err := comm.Allreduce(ctx, world, x, x, comm.Sum); err != nil {
			return err
		}
		fmt.Println(world.Size(), "rank:", x)
		return nil
	})
	// Output: 1 rank: [1 2 3]
}

func ExampleRecv() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		if err := comm.Send(ctx, world, []int32{1, 2, 3}, world.Rank(), 7); err != nil {
			return err
		}
		buf := make([]int32, 2)
		status, err := comm.Recv(ctx, world, buf, comm.AnySource, comm.AnyTag)
		if errors.Is(err, comm.ErrTruncated) { // the message is still there
			buf = make([]int32, status.Count)
			_, err = comm.Recv(ctx, world, buf, status.Source, status.Tag)
		}
		fmt.Println(buf, "with tag", status.Tag)
		return err
	})
	// Output: [1 2 3] with tag 7
}

func ExampleSendValue() {
	type order struct {
		File  string
		Lines map[string]int
	}
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		if err := comm.SendValue(ctx, world, order{"a.txt", map[string]int{"from": 10}}, world.Rank(), 0); err != nil {
			return err
		}
		got, _, err := comm.RecvValue[order](ctx, world, world.Rank(), 0)
		fmt.Println(got)
		return err
	})
	// Output: {a.txt map[from:10]}
}

func ExampleWaitAny() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		inbox := make([]int, world.Size())
		var receives, sends []*comm.Request
		for rank := range world.Size() {
			receives = append(receives, comm.Irecv(ctx, world, inbox[rank:rank+1], rank, 0))
			sends = append(sends, comm.Isend(ctx, world, []int{42}, rank, 0))
		}
		for range receives {
			rank, _, err := comm.WaitAny(ctx, receives)
			if err != nil {
				return err
			}
			fmt.Println(inbox[rank], "from rank", rank)
		}
		return comm.WaitAll(ctx, sends...)
	})
	// Output: 42 from rank 0
}

func ExampleAlltoallvNew() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		// Each key goes to the rank that owns it.
		outgoing := make([][]int, world.Size())
		for _, key := range []int{17, 4, 23} {
			outgoing[key%world.Size()] = append(outgoing[key%world.Size()], key)
		}
		incoming, err := comm.AlltoallvNew(ctx, world, outgoing)
		fmt.Println(incoming)
		return err
	})
	// Output: [[17 4 23]]
}

func ExampleAllreduceFunc() {
	type interval struct{ Lo, Hi float64 }
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		bounds := []interval{{-1, float64(world.Rank())}, {2, 3}}
		err := comm.AllreduceFunc(ctx, world, bounds, bounds, func(a, b interval) interval {
			return interval{min(a.Lo, b.Lo), max(a.Hi, b.Hi)}
		})
		fmt.Println(bounds)
		return err
	})
	// Output: [{-1 0} {2 3}]
}

func ExampleSumExact() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		x := []float64{1e100, 1, -1e100}
		sum, err := comm.SumExact(ctx, world, x)
		fmt.Println(sum, "and not", x[0]+x[1]+x[2])
		return err
	})
	// Output: 1 and not 0
}

func ExampleComm_Start() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		gradient := []float32{0.5, -2}
		request := world.Start(ctx, func(ctx context.Context, c *comm.Comm) error {
			return comm.Allreduce(ctx, c, gradient, gradient, comm.Sum)
		})
		// Work that leaves gradient alone goes here.
		_, err := request.Wait(ctx)
		fmt.Println(gradient)
		return err
	})
	// Output: [0.5 -2]
}

func ExampleSendrecvBlock() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		ring, err := world.Grid(ctx, []int{0}, []bool{true})
		if err != nil {
			return err
		}
		left, right, err := ring.Shift(0, 1)
		if err != nil {
			return err
		}
		// Column 0 is a halo, for the last column of the rank on the left.
		array := []int{
			0, 1, 2, 3,
			0, 4, 5, 6,
		}
		m := comm.NewBlock(array, 2, 4)
		_, err = comm.SendrecvBlock(ctx, ring.Comm, m.Slice(1, 0, 1), left, m.Slice(1, 3, 4), right, 0)
		fmt.Println(array[:4], array[4:])
		return err
	})
	// Output: [3 1 2 3] [6 4 5 6]
}

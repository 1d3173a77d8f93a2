// Ring passes each rank's number all the way round a ring of ranks.
//
//	gorun -n 4 ./examples/ring
package main

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/comm"
)

func main() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		me, n := world.Rank(), world.Size()
		token := []int{me}
		for hops := 1; hops <= n; hops++ {
			if _, err := comm.Sendrecv(ctx, world, token, (me+n-1)%n, token, (me+1)%n, 0); err != nil {
				return err
			}
			if want := (me + n - hops) % n; token[0] != want {
				return fmt.Errorf("after %d hops the token is %d, not %d", hops, token[0], want)
			}
		}
		fmt.Printf("rank %d has its token back after %d hops\n", me, n)
		return nil
	})
}

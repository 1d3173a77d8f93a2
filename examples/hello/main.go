// Hello has every rank greet, and count the greetings.
//
//	gorun -n 4 ./examples/hello
package main

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/comm"
)

func main() {
	comm.Main(func(ctx context.Context, world *comm.Comm) error {
		fmt.Printf("hello from rank %d of %d\n", world.Rank(), world.Size())
		greetings, err := comm.AllreduceOne(ctx, world, 1, comm.Sum)
		if err == nil && greetings != world.Size() {
			err = fmt.Errorf("%d of %d ranks said hello", greetings, world.Size())
		}
		return err
	})
}

// Heat solves the heat equation on a square plate whose edges are held at zero. Each rank of
// a grid has a tile, and swaps its border with its neighbours before every step. The result
// has the same bits on any number of ranks; it is checked against the closed form, and drawn.
//
//	gorun -n 4 ./examples/heat -size 512 -steps 2000 -png heat.png
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"time"

	"github.com/gorun/gorun/comm"
)

var (
	size    = flag.Int("size", 512, "the number of points along each side")
	steps   = flag.Int("steps", 2000, "the number of time steps")
	picture = flag.String("png", "heat.png", "where to draw the result, or nothing")
)

// rate is the diffusivity times the time step over the squared spacing. Up to ¼ is stable.
const rate = 0.2

func main() {
	flag.Parse()
	comm.Main(run)
}

// tile is a rank's part of the plate.
type tile struct{ top, left, rows, cols int }

func tileOf(grid *comm.Grid, rank int) tile {
	dims, at := grid.Dims(), grid.Coords(rank)
	top, left := *size*at[0]/dims[0], *size*at[1]/dims[1]
	return tile{top, left, *size*(at[0]+1)/dims[0] - top, *size*(at[1]+1)/dims[1] - left}
}

// block views a tile's values, which have a halo of one point all round.
func (t tile) block(u []float64) comm.Block[float64] { return comm.NewBlock(u, t.rows+2, t.cols+2) }

// points yields the index of each of a tile's own values, and its place on the plate.
func (t tile) points(yield func(index int, at [2]int) bool) {
	for i := range t.rows {
		for j := range t.cols {
			if !yield((i+1)*(t.cols+2)+j+1, [2]int{t.top + i, t.left + j}) {
				return
			}
		}
	}
}

func run(ctx context.Context, world *comm.Comm) error {
	grid, err := world.Grid(ctx, []int{0, 0}, nil)
	if err != nil {
		return err
	}
	if least := grid.Dims()[0]; *size < least || *steps < 0 {
		return fmt.Errorf("-size is %d and -steps is %d; they need to be at least %d and 0", *size, *steps, least)
	}
	t := tileOf(grid, grid.Rank())
	u, next := make([]float64, (t.rows+2)*(t.cols+2)), make([]float64, (t.rows+2)*(t.cols+2))
	initial := closedForm(0)
	for index, at := range t.points {
		u[index] = initial(at[0], at[1])
	}

	if err := comm.Barrier(ctx, world); err != nil {
		return err
	}
	start, talking := time.Now(), time.Duration(0)
	for step := 1; step <= *steps; step++ {
		before := time.Now()
		if err := swapHalos(ctx, grid, t, t.block(u)); err != nil {
			return err
		}
		talking += time.Since(before)
		diffuse(t, next, u)
		u, next = next, u
		if step%max(*steps/10, 1) == 0 {
			if err := showProgress(ctx, world, t, u, step); err != nil {
				return err
			}
		}
	}
	total := time.Since(start)
	if talking, err = comm.AllreduceOne(ctx, world, talking, comm.Sum); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("%d×%d ranks: total %.4f s, communication %.4f s (mean of the ranks)\n",
			grid.Dims()[0], grid.Dims()[1], total.Seconds(), talking.Seconds()/float64(world.Size()))
	}

	plate, err := collect(ctx, grid, t.block(u).Slice(0, 1, t.rows+1).Slice(1, 1, t.cols+1))
	if err != nil || world.Rank() != 0 {
		return err
	}
	return present(plate)
}

// swapHalos fills the halo from the neighbours. At the plate's edge there is none, so it stays 0.
func swapHalos(ctx context.Context, grid *comm.Grid, t tile, u comm.Block[float64]) error {
	for dim, n := range [2]int{t.rows, t.cols} {
		before, after, err := grid.Shift(dim, 1)
		if err == nil {
			_, err = comm.SendrecvBlock(ctx, grid.Comm, u.Slice(dim, 0, 1), before, u.Slice(dim, n, n+1), after, 0)
		}
		if err == nil {
			_, err = comm.SendrecvBlock(ctx, grid.Comm, u.Slice(dim, n+1, n+2), after, u.Slice(dim, 1, 2), before, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func diffuse(t tile, next, u []float64) {
	width := t.cols + 2
	for i := 1; i <= t.rows; i++ {
		out, row := next[i*width:][:width], u[i*width:][:width]
		above, below := u[(i-1)*width:][:width], u[(i+1)*width:][:width]
		for j := 1; j < width-1; j++ {
			out[j] = row[j] + rate*(above[j]+below[j]+row[j-1]+row[j+1]-4*row[j])
		}
	}
}

func showProgress(ctx context.Context, world *comm.Comm, t tile, u []float64, step int) error {
	hottest, place := math.Inf(-1), 0
	for index, at := range t.points {
		if u[index] > hottest {
			hottest, place = u[index], at[0]**size+at[1]
		}
	}
	hottest, place, err := comm.MaxLoc(ctx, world, hottest, place)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("step %d of %d: hottest %.6f at (%d, %d)\n", step, *steps, hottest, place / *size, place%*size)
	}
	return err
}

// collect returns the whole plate on rank 0.
func collect(ctx context.Context, grid *comm.Grid, own comm.Block[float64]) (plate []float64, err error) {
	requests := []*comm.Request{comm.IsendBlock(ctx, grid.Comm, own, 0, 1)}
	if grid.Rank() == 0 {
		plate = make([]float64, *size**size)
		for rank := range grid.Size() {
			t := tileOf(grid, rank)
			place := comm.NewBlock(plate, *size, *size).Slice(0, t.top, t.top+t.rows).Slice(1, t.left, t.left+t.cols)
			requests = append(requests, comm.IrecvBlock(ctx, grid.Comm, place, rank, 1))
		}
	}
	return plate, comm.WaitAll(ctx, requests...)
}

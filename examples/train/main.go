// Train fits a small neural network with gonum, each rank on its own share of the samples. The
// gradient of one layer is summed in the background while that of the next is computed. Rank 0
// then trains alone on all the samples, and must get the same weights.
//
//	gorun -n 4 ./examples/train
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/gorun/gorun/comm"
)

var epochs = flag.Int("epochs", 300, "the number of steps of gradient descent")

const samples, inputs, hidden, learningRate = 1024, 3, 16, 0.1

func main() {
	flag.Parse()
	comm.Main(run)
}

func run(ctx context.Context, world *comm.Comm) error {
	if world.Size() > samples {
		return fmt.Errorf("%d ranks cannot share %d samples", world.Size(), samples)
	}
	together, err := train(ctx, world)
	if err != nil {
		return err
	}
	self, err := world.Split(ctx, world.Rank(), 0)
	if err != nil || world.Rank() != 0 {
		return err
	}
	alone, err := train(ctx, self)
	if err != nil {
		return err
	}
	if !mat.EqualApprox(together.first, alone.first, 1e-9) || !mat.EqualApprox(together.second, alone.second, 1e-9) {
		return fmt.Errorf("%d ranks have learnt other weights than one does", world.Size())
	}
	x, y := share(self)
	before, after := newModel().loss(x, y), together.loss(x, y)
	if !(after < before/10) {
		return fmt.Errorf("the loss has only gone from %.4f to %.4f; try more -epochs", before, after)
	}
	fmt.Printf("%d ranks took the loss from %.4f to %.4f, as one does: correct\n", world.Size(), before, after)
	return nil
}

func train(ctx context.Context, c *comm.Comm) (model, error) {
	m := newModel()
	x, y := share(c)
	var back, first, second mat.Dense // the last two are the layers' gradients
	for range *epochs {
		active, residual := m.forward(x, y)
		second.Mul(active.T(), residual)
		summing := sum(ctx, c, &second)

		back.Mul(residual, m.second.T())
		back.Apply(func(i, j int, v float64) float64 { return v * (1 - active.At(i, j)*active.At(i, j)) }, &back)
		first.Mul(x.T(), &back)
		if err := comm.WaitAll(ctx, summing, sum(ctx, c, &first)); err != nil {
			return m, err
		}
		descend(m.first, &first)
		descend(m.second, &second)
	}
	return m, nil
}

// sum starts to replace a gradient by its sum over the ranks.
func sum(ctx context.Context, c *comm.Comm, gradient *mat.Dense) *comm.Request {
	data := gradient.RawMatrix().Data
	return c.Start(ctx, func(ctx context.Context, c *comm.Comm) error {
		return comm.Allreduce(ctx, c, data, data, comm.Sum)
	})
}

func descend(weights, gradient *mat.Dense) {
	gradient.Scale(learningRate/samples, gradient)
	weights.Sub(weights, gradient)
}

// model is tanh(x·first)·second.
type model struct{ first, second *mat.Dense }

// newModel returns the same weights on every rank.
func newModel() model {
	random := rand.New(rand.NewPCG(1, 1))
	layer := func(rows, cols int) *mat.Dense {
		w := mat.NewDense(rows, cols, nil)
		w.Apply(func(int, int, float64) float64 { return random.NormFloat64() / math.Sqrt(float64(rows)) }, w)
		return w
	}
	return model{layer(inputs, hidden), layer(hidden, 1)}
}

// forward returns the hidden layer's values, and by how much each prediction exceeds y.
func (m model) forward(x, y *mat.Dense) (active, residual *mat.Dense) {
	active, residual = new(mat.Dense), new(mat.Dense)
	active.Mul(x, m.first)
	active.Apply(func(_, _ int, v float64) float64 { return math.Tanh(v) }, active)
	residual.Mul(active, m.second)
	residual.Sub(residual, y)
	return active, residual
}

func (m model) loss(x, y *mat.Dense) float64 {
	_, residual := m.forward(x, y)
	return mat.Dot(residual.ColView(0), residual.ColView(0)) / samples
}

// share returns this rank's samples of y = sin 2a + b², with a constant input for the bias.
func share(c *comm.Comm) (x, y *mat.Dense) {
	var xs, ys []float64
	for i := c.Rank(); i < samples; i += c.Size() {
		random := rand.New(rand.NewPCG(2, uint64(i)))
		a, b := 2*random.Float64()-1, 2*random.Float64()-1
		xs, ys = append(xs, a, b, 1), append(ys, math.Sin(2*a)+b*b)
	}
	return mat.NewDense(len(ys), inputs, xs), mat.NewDense(len(ys), 1, ys)
}

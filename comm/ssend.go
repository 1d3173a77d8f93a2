package comm

import (
	"context"

	"github.com/gorun/gorun/internal/engine"
)

// Ssend is a [Send] that returns only once a receive has matched it (MPI_Ssend).
func Ssend[T any](ctx context.Context, c *Comm, buf []T, dest, tag int) error {
	o := host(buf)
	return c.send(ctx, "Ssend", &o, dest, tag, engine.Synchronous)
}

// Issend starts an [Ssend] (MPI_Issend), as [Isend] starts a Send.
func Issend[T any](ctx context.Context, c *Comm, buf []T, dest, tag int) *Request {
	o := host(buf)
	return c.isend(ctx, "Issend", &o, dest, tag, engine.Synchronous)
}

package comm

import (
	"context"
	"errors"

	"github.com/gorun/gorun/internal/collective"
)

var errPanicked = errors.New("it panicked")

// steps runs a collective of several steps. The first must carry invalid, unless that is nil.
// If run panics in the user's code, the other ranks learn that this one has given up.
func (c *Comm) steps(ctx context.Context, verb collective.Verb, run func(ctx context.Context, invalid error) error) (err error) {
	ctx, invalid := usable(ctx)
	seq, err := c.begin(ctx, verb)
	if err != nil {
		return err
	}
	defer func() { err = c.end(verb, seq, err) }()
	err = errPanicked
	return run(ctx, invalid)
}

// usable replaces a nil context, so that the rank can still tell the others of it.
func usable(ctx context.Context) (context.Context, error) {
	if ctx == nil {
		return context.Background(), errNilContext
	}
	return ctx, nil
}

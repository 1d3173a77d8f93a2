//go:build !linux

package bare

import (
	"context"
	"errors"

	"github.com/gorun/gorun/comm"
)

// Job is one rank's means to reach the others.
type Job struct{}

// Join fails on this system.
func Join(context.Context, *comm.Comm, Buffers, Buffers) (*Job, error) {
	return nil, errors.New("the bare loops need Linux")
}

// Ways returns none on this system.
func (*Job) Ways(Call) []Way { return nil }

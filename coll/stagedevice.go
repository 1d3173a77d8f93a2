package coll

import (
	"cmp"
	"context"

	"github.com/gorun/gorun/internal/contract"
)

// stepOnDevice runs a call in device memory: where it lies if the ranks can map each
// other's, and otherwise on copies in pinned host memory.
func (g *Group) stepOnDevice(ctx context.Context, call *Call) error {
	for _, space := range [2]contract.Space{call.Src.Space, call.Dst.Space} {
		if space != nil {
			if err := space.Wait(); err != nil {
				return err
			}
		}
		if call.Src.Space == call.Dst.Space {
			break
		}
	}
	oneHost := len(g.layout.hosts) == 1
	switch {
	case call.Unit == 0 && call.Dst.Len == 0:
		call.Dst, call.Src = contract.Buffer{}, contract.Buffer{}
		return g.stepOnHost(ctx, call)
	case oneHost && len(g.local.ranks) == 1 && call.Dst.Len == call.Src.Len && call.receives(0):
		if call.inPlace() {
			return nil
		}
		return cmp.Or(call.space().Copy(call.Dst, call.Src), call.space().Wait())
	case !oneHost || g.team == nil || g.Device == nil || overwritesInput(call):
		return g.throughHost(call, func(staged *Call) error { return g.stepOnHost(ctx, staged) })
	}
	if done, err := g.direct(ctx, call); done || err != nil {
		return err
	}
	return g.throughHost(call, func(staged *Call) error { return g.staged(ctx, staged, false) })
}

// throughHost copies a call's input to pinned memory, runs it there, and copies the
// result back.
func (g *Group) throughHost(call *Call, run func(staged *Call) error) error {
	space := call.space()
	pinned, err := space.Stage(call.Src.Len + 64 + call.Dst.Len)
	if err != nil {
		return err
	}
	defer space.Unstage(pinned)
	staged := &g.scratch.staged
	*staged = *call
	staged.Src = contract.Host(pinned[:call.Src.Len])
	staged.Dst = contract.Host(pinned[(call.Src.Len+63)&^63:][:call.Dst.Len])
	if call.Src.Len > 0 {
		if err := cmp.Or(space.Copy(staged.Src, call.Src), space.Wait()); err != nil {
			return err
		}
	}
	result := staged.Dst
	if err := run(staged); err != nil || call.Dst.Len == 0 || !call.receives(g.everyone.self) {
		return err
	}
	return cmp.Or(space.Copy(call.Dst, result), space.Wait())
}

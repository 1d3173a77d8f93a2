package team

import "github.com/gorun/gorun/internal/engine"

// Context is for the engine, whose snapshot says which communicator a meeting is of.
func (t *Team) Context() *engine.Context { return t.context }

//go:build !linux

package engine

import "runtime"

// Yield lets other goroutines run.
func Yield() { runtime.Gosched() }

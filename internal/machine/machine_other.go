//go:build !linux

// Package machine answers questions about the host that a rank runs on.
package machine

// Memory returns the bytes of memory that the host is taken to have.
func Memory() uint64 { return assumedMemory }

// Identity is empty: ranks share no memory here.
func Identity() string { return "" }

// Cores is empty: the cores of a process are not known here.
func Cores() []byte { return nil }

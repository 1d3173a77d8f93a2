//go:build !linux

package main

import (
	"errors"
	"time"
)

var errNeedsLinux = errors.New("CPU and memory use are measured only on Linux")

func cpuTime() (time.Duration, error) { return 0, errNeedsLinux }

func proportionalSetSize() (float64, error) { return 0, errNeedsLinux }

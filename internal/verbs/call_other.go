//go:build !linux

package verbs

import (
	"errors"
	"os"
)

var errNotLinux = errors.New("verbs need Linux")

func dlopen(string) (uintptr, error)         { return 0, errNotLinux }
func dlsym(uintptr, string) (uintptr, error) { return 0, errNotLinux }
func pollable(int) (*os.File, error)         { return nil, errNotLinux }

// call cannot be reached, since no library loads.
func call(uintptr, ...uintptr) uintptr { panic(errNotLinux) }

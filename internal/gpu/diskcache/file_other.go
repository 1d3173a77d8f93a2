//go:build !linux

package diskcache

import (
	"errors"
	"io/fs"
	"os"
)

// No driver loads here, so nothing is compiled.

func openPrivate(string, int) (*os.File, fs.FileInfo, error) { return nil, nil, errors.ErrUnsupported }
func lock(string) (unlock func())                            { return func() {} }

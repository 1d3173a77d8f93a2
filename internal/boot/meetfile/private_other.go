//go:build !linux

package meetfile

import (
	"errors"
	"os"
)

const readFlags = os.O_RDONLY

func checkPrivate(*os.File) error { return errors.New("meeting through a file needs Linux") }

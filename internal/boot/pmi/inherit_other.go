//go:build !linux

package pmi

import (
	"errors"
	"net"
)

// Inherit takes over the launcher's socket.
func Inherit(int) (net.Conn, error) {
	return nil, errors.New("joining through PMI needs Linux")
}

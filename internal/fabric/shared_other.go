//go:build !linux

package fabric

import "errors"

var errNotLinux = errors.New("ranks share memory only on Linux")

type door interface {
	Card() []byte
	Close() error
}

func openDoor(int) (door, error) { return nil, errNotLinux }

func (*joining) shareMemory(door, [][]byte) error { return errNotLinux }

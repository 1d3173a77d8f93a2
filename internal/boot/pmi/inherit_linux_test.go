package pmi

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestInheritLeavesOurOwnSocketsAlone(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	unix.CloseOnExec(fds[0])
	if _, err := Inherit(fds[0]); err == nil {
		t.Fatal("took a socket that cannot have been inherited")
	}
	conn, err := Inherit(fds[1])
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(conn.Close(), unix.Close(fds[0])); err != nil {
		t.Error(err)
	}
}

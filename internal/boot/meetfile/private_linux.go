package meetfile

import (
	"fmt"
	"os"
	"syscall"
)

// Someone else's link or FIFO in a shared directory must not be followed or awaited.
const readFlags = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

func checkPrivate(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || int(stat.Uid) != os.Geteuid() || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("%s is not a file private to this user", file.Name())
	}
	return nil
}

package diskcache

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// openPrivate opens a plain file that only this user can have written. An entry is
// code that will run, and the directory may be one that others can write to.
func openPrivate(path string, flag int) (*os.File, fs.FileInfo, error) {
	f, err := os.OpenFile(path, flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, nil, err
	}
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Mode()&0o022 == 0 {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) == os.Geteuid() {
			return f, info, nil
		}
	}
	_ = f.Close()
	return nil, nil, fs.ErrPermission
}

// lock waits for the lock at path, and goes on without it if it cannot be had. The
// kernel releases it when its holder dies.
func lock(path string) (unlock func()) {
	f, _, err := openPrivate(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return func() {}
	}
	fd := int(f.Fd())
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); time.Sleep(lockPoll) {
		if err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR) {
			break
		}
	}
	return func() {
		_ = syscall.Flock(fd, syscall.LOCK_UN) // a child between fork and exec shares the descriptor
		_ = f.Close()
	}
}

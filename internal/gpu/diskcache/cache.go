// Package diskcache keeps compiled kernels between runs, and makes processes that
// want the same one compile it once.
//
// The cache never fails: whatever goes wrong with its files only costs a compile.
package diskcache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Variable names the cache's directory, or is "off".
const Variable = "GORUN_KERNEL_CACHE"

const (
	// limit holds thousands of gorun's kernels, or a few very large ones.
	limit = 256 << 20

	// lockPatience outlasts any ordinary compile, and ends the wait for a process
	// that was stopped in the middle of one.
	lockPatience = 2 * time.Minute

	// lockPoll is a small part of the quickest compile.
	lockPoll = 10 * time.Millisecond

	// stale is how old an entry's time may get before a hit renews it, and how old a
	// partial file must be for its writer to be taken for dead.
	stale = time.Hour
)

const entrySuffix, partialSuffix = ".kernel", ".kernel-partial"

// Key names an entry.
type Key [sha256.Size]byte

// KeyOf returns the key of code that depends on exactly these parts.
func KeyOf(parts ...string) Key {
	var text []byte
	for _, part := range parts {
		text = fmt.Appendf(text, "%d:%s", len(part), part)
	}
	return sha256.Sum256(text)
}

// Cache is a directory of entries. The zero Cache holds nothing.
type Cache struct {
	Dir   string
	Limit int64 // bytes; the entries used longest ago make room
}

// Default returns the user's cache.
func Default() Cache {
	switch dir := os.Getenv(Variable); dir {
	case "off":
		return Cache{}
	case "":
		root, err := os.UserCacheDir()
		if err != nil {
			return Cache{}
		}
		return Cache{filepath.Join(root, "gorun", "kernels"), limit}
	default:
		return Cache{dir, limit}
	}
}

func (c Cache) path(key Key) string {
	return filepath.Join(c.Dir, hex.EncodeToString(key[:])+entrySuffix)
}

// Get returns the code for key, and whether it was there. Otherwise it comes from
// build, whose error is the only one that Get returns.
func (c Cache) Get(key Key, build func() ([]byte, error)) (code []byte, hit bool, err error) {
	if c.Dir != "" {
		if code, err := c.read(key); err == nil {
			return code, true, nil
		}
	}
	if c.Dir == "" || os.MkdirAll(c.Dir, 0o700) != nil {
		code, err = build()
		return code, false, err
	}
	// Keys share 256 locks, since a lock's file cannot safely be removed.
	defer lock(filepath.Join(c.Dir, fmt.Sprintf("%02x.lock", key[0])))()
	if code, err := c.read(key); err == nil {
		return code, true, nil
	}
	if code, err = build(); err == nil && len(code) <= maxCode && c.write(key, code) == nil {
		c.trim()
	}
	return code, false, err
}

// Forget removes an entry that proved useless.
func (c Cache) Forget(key Key) {
	if c.Dir != "" {
		_ = os.Remove(c.path(key))
	}
}

func (c Cache) read(key Key) ([]byte, error) {
	f, info, err := openPrivate(c.path(key), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if info.Size() > headerSize+maxCode {
		return nil, errDamaged
	}
	file := make([]byte, info.Size())
	if _, err := io.ReadFull(f, file); err != nil {
		return nil, err
	}
	if now := time.Now(); now.Sub(info.ModTime()) > stale {
		_ = os.Chtimes(f.Name(), now, now)
	}
	return decode(key, file)
}

// write does not sync: the checksum catches what a crash leaves.
func (c Cache) write(key Key, code []byte) error {
	f, err := os.CreateTemp(c.Dir, "*"+partialSuffix)
	if err != nil {
		return err
	}
	_, err = f.Write(encode(key, code))
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(f.Name(), c.path(key))
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// trim enforces the limit. The directory may hold other files, which stay.
func (c Cache) trim() {
	listed, _ := os.ReadDir(c.Dir) // what it could list is enough
	var entries []fs.FileInfo
	for _, file := range listed {
		name := file.Name()
		switch info, err := file.Info(); {
		case err != nil:
		case strings.HasSuffix(name, entrySuffix) && len(name) == 2*len(Key{})+len(entrySuffix):
			entries = append(entries, info)
		case strings.HasSuffix(name, partialSuffix) && time.Since(info.ModTime()) > stale:
			_ = os.Remove(filepath.Join(c.Dir, name))
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range entries {
		if total += info.Size(); total > c.Limit {
			_ = os.Remove(filepath.Join(c.Dir, info.Name()))
		}
	}
}

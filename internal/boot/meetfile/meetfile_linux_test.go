package meetfile

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/boot/mesh"
)

var invitation = mesh.Invitation{Key: [32]byte{1}, Addresses: []string{"n1:7"}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPostReplacesAStaleFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	b := New(dir, "job")
	must(t, b.Post(t.Context(), mesh.Invitation{Addresses: []string{"old:1"}}))
	must(t, b.Post(t.Context(), invitation))
	if got, err := b.Read(t.Context()); err != nil || !reflect.DeepEqual(got, invitation) {
		t.Errorf("got %+v, %v", got, err)
	}
	b.Remove()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestOnlyAPrivateFileIsBelieved(t *testing.T) {
	spoilers := map[string]func(path string) error{
		"missing":  os.Remove,
		"readable": func(path string) error { return os.Chmod(path, 0o640) },
		"garbage":  func(path string) error { return os.WriteFile(path, []byte("x"), 0o600) },
		"huge":     func(path string) error { return os.Truncate(path, 1<<32) },
		"link":     func(path string) error { return errors.Join(os.Rename(path, path+"2"), os.Symlink(path+"2", path)) },
		"fifo":     func(path string) error { return errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)) },
	}
	if os.Geteuid() == 0 {
		spoilers["another user's"] = func(path string) error { return os.Chown(path, 1, 1) }
	}
	for name, spoil := range spoilers {
		t.Run(name, func(t *testing.T) {
			b := New(t.TempDir(), "job")
			must(t, b.Post(t.Context(), invitation))
			must(t, spoil(b.path))
			if _, err := b.Read(t.Context()); !errors.Is(err, mesh.ErrNotPosted) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestPostSweepsOnlyOldFilesOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	old := time.Now().Add(-2 * staleAge)
	files := []struct {
		name  string
		when  time.Time
		stays bool
	}{{"dead" + suffix, old, false}, {"live" + suffix, time.Now(), true}, {"thesis.tex", old, true}}
	for _, f := range files {
		path := filepath.Join(dir, f.name)
		must(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, f.when, f.when)))
	}
	must(t, New(dir, "job").Post(t.Context(), invitation))
	for _, f := range files {
		if _, err := os.Stat(filepath.Join(dir, f.name)); (err == nil) != f.stays {
			t.Errorf("%s: %v", f.name, err)
		}
	}
}

// Package meetfile passes rank 0's invitation through a file that only the user
// can read, for a launcher with no store of its own.
package meetfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/boot/mesh"
)

const (
	suffix = ".gorun-meet"
	// staleAge is when the file of a rank 0 that was killed is swept away: long after
	// any job has stopped waiting.
	staleAge = 7 * 24 * time.Hour
)

// Board is a mesh.Board. The file of an earlier job of the same name does no harm:
// its key opens nothing, and rank 0 replaces it.
type Board struct{ path string }

// New returns the board called name in dir.
func New(dir, name string) Board { return Board{filepath.Join(dir, name+suffix)} }

// Post makes the file appear whole.
func (b Board) Post(_ context.Context, inv mesh.Invitation) error {
	if err := b.write(inv.Text()); err != nil {
		return fmt.Errorf("%w; set GORUN_MEET_DIR to a writable directory that every host shares, or use srun --mpi=pmi2", err)
	}
	b.sweep()
	return nil
}

func (b Board) write(text []byte) error {
	dir := filepath.Dir(b.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "new-*"+suffix)
	if err != nil {
		return err
	}
	// Some file systems ignore modes, so the secret goes in only after a look.
	if err = checkPrivate(file); err == nil {
		_, err = file.Write(text)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), b.path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (b Board) sweep() {
	dir := filepath.Dir(b.path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), suffix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleAge {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// Read returns mesh.ErrNotPosted until there is a file that can be trusted.
func (b Board) Read(context.Context) (mesh.Invitation, error) {
	inv, err := b.read()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return inv, fmt.Errorf("%w in %s; if the hosts do not share that directory, set GORUN_MEET_DIR to one that they do, or use srun --mpi=pmi2",
			mesh.ErrNotPosted, b.path)
	case err != nil:
		return inv, fmt.Errorf("%w: %w", mesh.ErrNotPosted, err)
	}
	return inv, nil
}

func (b Board) read() (mesh.Invitation, error) {
	// NFS remembers for up to a minute that a name was missing, unless its directory
	// is opened. That goes for the directory's own name too.
	dir := filepath.Dir(b.path)
	for _, path := range []string{filepath.Dir(dir), dir} {
		if opened, err := os.Open(path); err == nil {
			_ = opened.Close()
		}
	}
	file, err := os.OpenFile(b.path, readFlags, 0)
	if err != nil {
		return mesh.Invitation{}, err
	}
	defer func() { _ = file.Close() }()
	if err := checkPrivate(file); err != nil {
		return mesh.Invitation{}, err
	}
	text, err := io.ReadAll(io.LimitReader(file, mesh.MaxInvitation+1))
	if err != nil {
		return mesh.Invitation{}, err
	}
	return mesh.ParseInvitation(text)
}

// Remove is for rank 0, once the job has met or failed to.
func (b Board) Remove() { _ = os.Remove(b.path) } // sweep takes what is left

package standin

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/gorun/gorun/internal/needs"
)

//go:embed c/rocm.h c/derived.c c/runtime c/rtc
var sources embed.FS

const header = "/usr/include/hip/hip_runtime_api.h"

// paths says where a build lies.
type paths struct{ runtime, compiler, kernels string }

// build compiles what an earlier test has not. The results are kept in the user's
// cache, under a hash of the sources.
func build(t testing.TB, rocm int) paths {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in HIP library is for Linux")
	}
	needs.Program(t, "gcc")
	needs.Program(t, "g++")
	if _, err := os.Stat(header); err != nil {
		needs.Missing(t, "the headers of ROCm 5 (Debian's libamdhip64-dev) are not installed")
	}
	dir, err := unpack()
	if err != nil {
		t.Fatalf("unpacking the stand-in HIP library: %v", err)
	}
	p := paths{
		runtime:  filepath.Join(dir, fmt.Sprintf("libamdhip64.so.%d", rocm)),
		compiler: filepath.Join(dir, "libhiprtc.so"),
		kernels:  filepath.Join(dir, "kernels"),
	}
	parts, _ := filepath.Glob(filepath.Join(dir, "c/runtime/*.c")) // the pattern is valid
	compile(t, p.runtime, append(parts, filepath.Join(dir, "c/derived.c"), fmt.Sprint("-DROCM=", rocm))...)
	compile(t, p.compiler, filepath.Join(dir, "c/rtc/rtc.c"), "-DROCM=6", fmt.Sprintf("-DPRELUDE=%q", filepath.Join(dir, "c/rtc/prelude.h")))
	return p
}

// unpack writes the sources out, and returns their directory.
func unpack() (string, error) {
	hash := sha256.New()
	err := fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := sources.ReadFile(path)
		_, _ = fmt.Fprintf(hash, "%s %d %s", path, len(text), text) // a hash never fails
		return err
	})
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "gorun-dev", "standin", fmt.Sprintf("%s-%x", runtime.GOARCH, hash.Sum(nil)[:8]))
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }() // it is gone unless another process was first
	if err := os.CopyFS(draft, sources); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil && !exists(dir) {
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// compile makes a library, which appears whole or not at all.
func compile(t testing.TB, library string, args ...string) {
	t.Helper()
	if exists(library) {
		return
	}
	draft, err := os.MkdirTemp(filepath.Dir(library), "draft")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(draft) }() // at worst a file is left in a cache
	made := filepath.Join(draft, "library")
	args = append(args, "-shared", "-fPIC", "-O1", "-Wall", "-pthread", "-Wl,-Bsymbolic,-z,defs", "-o", made, "-ldl")
	if said, err := exec.Command("gcc", args...).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", filepath.Base(library), err, said)
	}
	if err := os.Rename(made, library); err != nil {
		t.Fatal(err)
	}
}

package vec

import (
	"bytes"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/elem"
)

// A kernel that reads beyond either end of a slice faults here.
func TestSlicesBesideUnmappedMemory(t *testing.T) {
	size := os.Getpagesize()
	all, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(all) }()
	page := all[size : 2*size]
	if err := unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	eachOperation(t, func(t *testing.T, kind elem.Kind, op elem.Op) {
		for _, v := range variants {
			for n := 0; n <= 2*lineBytes; n += kind.Size() {
				ends := [][]byte{page[:n], page[size-n:]}
				v.reduce(Cached, kind, op, ends, [][]byte{ends[1], ends[0], ends[1]})
			}
		}
		if !bytes.Equal(page, make([]byte, size)) {
			t.Error("zeros did not reduce to zeros")
		}
	})
}

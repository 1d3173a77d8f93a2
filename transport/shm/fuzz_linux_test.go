package shm

import (
	"bytes"
	"math"
	"testing"

	"github.com/gorun/gorun/internal/contract"
)

// FuzzKeys maps two keys in turn, so that the second meets what the first has left in the
// cache. Each is refused, or gives memory that can be read from end to end.
func FuzzKeys(f *testing.F) {
	key := func(offset, size, start int64) []byte { return encodeAlloc(nil, extent{offset, size}, start) }
	fair := key(allocBase, granule, 16)
	f.Add(fair, fair, uint32(100))
	f.Add(fair, key(allocBase, 4*granule, 3*granule), uint32(100))
	f.Add(key(allocBase+2<<allocShift, granule, 0), key(0, granule, 0), uint32(1))
	f.Add(bytes.Repeat([]byte{0xff}, allocKey), key(math.MaxInt64-longestAlloc, longestAlloc, longestAlloc-1), uint32(1))
	f.Add(key(allocBase, 0, 0), []byte{1}, uint32(0))
	f.Fuzz(func(t *testing.T, first, second []byte, n uint32) {
		l := open(t, 2)[0]
		for _, key := range [][]byte{first, second} {
			buf, err := l.Map(1, key, int(n), contract.Buffer{})
			if err != nil {
				continue
			}
			if b := buf.Bytes(); len(b) != int(n) || n > 0 && b[0]|b[n-1] != 0 {
				t.Errorf("the key %x gives %d bytes, want %d zeroes", key, len(b), n)
			}
			l.Unmap(1, key)
		}
	})
}

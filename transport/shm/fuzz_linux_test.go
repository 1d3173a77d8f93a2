package shm

import (
	"bytes"
	"testing"

	"github.com/gorun/gorun/internal/contract"
)

// FuzzKeys uses two keys in turn, so that the second meets what the first has left in the
// cache. Each is refused, or gives memory that can be read from end to end.
func FuzzKeys(f *testing.F) {
	const size = 3 * granule
	key := func(lo, hi, offset uint64) []byte { return heapRef{span{lo, hi}, offset}.appendTo(nil) }
	fair := key(0, size, 16)
	block := contract.Block{Run: 8, Axes: []contract.Axis{{Count: 3, Stride: granule}}}
	f.Add(fair, block.AppendShape(key(0, size, 16)), uint16(24))
	f.Add(key(0, pageSize, pageSize-1), block.AppendShape(key(0, size, granule)), uint16(2))
	f.Add(key(0, size+pageSize, size), key(size, 0, size), uint16(1))
	f.Add(bytes.Repeat([]byte{0xff}, allocKey), []byte{1}, uint16(0))
	f.Fuzz(func(t *testing.T, first, second []byte, n uint16) {
		links := open(t, 2)
		alloc(t, links[1], size)
		links[0].peers[1].forbidden.Store(true) // an address cannot be checked
		for _, key := range [][]byte{first, second} {
			got, zeroes := bytes.Repeat([]byte{1}, int(n)), make([]byte, n)
			if err := links[0].Get(1, key, 0, contract.Host(got)); err == nil && !bytes.Equal(got, zeroes) {
				t.Errorf("the key %x has not filled %d bytes", key, n)
			}
			if buf, mapping, err := links[0].Map(1, key, int(n), contract.Buffer{}); err == nil {
				if !bytes.Equal(buf.Bytes(), zeroes) {
					t.Errorf("the key %x gives %d bytes, want %d zeroes", key, buf.Len, n)
				}
				mapping.Unmap()
			}
		}
		for _, v := range links[0].views.heaps[1].views {
			if v.users != 0 {
				t.Errorf("a view is left with %d users", v.users)
			}
		}
	})
}

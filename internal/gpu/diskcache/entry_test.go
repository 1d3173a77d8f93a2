package diskcache

import (
	"bytes"
	"testing"
)

func FuzzEntry(f *testing.F) {
	key := KeyOf("k")
	whole := encode(key, []byte("code"))
	for _, seed := range [][]byte{nil, whole, whole[:headerSize], whole[:len(whole)-1], encode(KeyOf("j"), []byte("code"))} {
		f.Add(seed, uint(8))
	}
	f.Fuzz(func(t *testing.T, data []byte, bit uint) {
		if code, err := decode(key, data); err == nil && !bytes.Equal(encode(key, code), data) {
			t.Errorf("accepted %x, which encode does not write", data)
		}
		if len(data) == 0 || len(data) > maxCode {
			return
		}
		file := encode(key, data)
		if code, err := decode(key, file); err != nil || !bytes.Equal(code, data) {
			t.Errorf("%x came back as %x, %v", data, code, err)
		}
		file[bit/8%uint(len(file))] ^= 1 << (bit % 8)
		if _, err := decode(key, file); err == nil {
			t.Errorf("accepted a change of bit %d", bit)
		}
	})
}

package contract

import "testing"

func TestHostBuffer(t *testing.T) {
	memory := []byte("0123456789")
	whole := Host(memory)
	part := whole.Slice(2, 7)
	if !part.Plain() || part.Len != 5 || string(part.Bytes()) != "23456" || part.Address() != whole.Address()+2 {
		t.Errorf("bytes 2 to 7 are %q, %d further on", part.Bytes(), part.Address()-whole.Address())
	}
	if part.Bytes()[0] = 'x'; memory[2] != 'x' {
		t.Error("the buffer is a copy")
	}
	for _, empty := range []Buffer{{}, Host(nil), Host(nil).Slice(0, 0), whole.Slice(10, 10)} {
		if !empty.Plain() || len(empty.Bytes()) != 0 {
			t.Errorf("%+v is not empty host memory", empty)
		}
	}
}

func TestStridedBuffer(t *testing.T) {
	block := &Block{Base: make([]byte, 20), Run: 4, Axes: []Axis{{Count: 3, Stride: 8}}}
	if b := Strided(block); b.Plain() || b.Len != 12 || b.Block != block {
		t.Errorf("three runs of four bytes are %+v", b)
	}
}

func TestDeviceBuffer(t *testing.T) {
	space := &struct{ Space }{}
	part := Buffer{Len: 100, Space: space, Addr: 1 << 40}.Slice(10, 30)
	if part.Plain() || part.Len != 20 || part.Space != Space(space) || part.Address() != 1<<40+10 {
		t.Errorf("bytes 10 to 30 are %+v", part)
	}
}

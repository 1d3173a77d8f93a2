package p2p

import (
	"bytes"
	"testing"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
)

// The blocks are the pieces of the input between its zero bytes.
func FuzzParcelsKeepTheirBlocks(f *testing.F) {
	f.Add([]byte("one\x00\x00three"), uint8(1))
	f.Add(append(make([]byte, 200), bytes.Repeat([]byte{1}, 300)...), uint8(150))
	f.Fuzz(func(t *testing.T, data []byte, self uint8) {
		blocks := bytes.Split(data, []byte{0})
		r, v, from := new(relay), new(collective.Vector), int(self)%len(blocks)
		for _, block := range blocks {
			v.Src = append(v.Src, contract.Host(block))
		}
		err := r.pack(&collective.Call{Pattern: collective.Alltoall, Vector: v}, from, len(blocks))
		got := make([][]byte, len(blocks))
		for parcels := r.held; len(parcels) > 0; {
			p, size := parseParcel(parcels)
			if p.from != from {
				t.Errorf("a parcel is from %d, not %d", p.from, from)
			}
			got[p.to], parcels = p.block, parcels[size:]
		}
		if err != nil || !bytes.Equal(bytes.Join(got, []byte{0}), data) {
			t.Errorf("got %q and %v, want %q", got, err, blocks)
		}
	})
}

package rdma

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/gorun/gorun/internal/verbs"
)

func roceCard(addresses ...string) []byte {
	c := card{cardHead: cardHead{Version: wireVersion, Ethernet: true, MTU: verbs.MTU4096}}
	for i, a := range addresses {
		c.gids = append(c.gids, gid{Raw: netip.MustParseAddr(a).As16(), Index: uint8(i), Type: verbs.GIDRoCEv2, Bits: 120})
	}
	return c.encode()
}

func TestLongestCardFits(t *testing.T) {
	if n := len((&card{gids: make([]gid, maxGIDs)}).encode()); n > 256 {
		t.Errorf("a card may take %d bytes", n)
	}
}

// Whatever the cards, both ends agree on whether there is a route, and on its ends.
func FuzzCards(f *testing.F) {
	f.Add(roceCard("10.0.1.1", "10.0.2.1"), roceCard("10.0.2.2", "10.0.1.2"))
	f.Add(roceCard("10.0.1.1"), roceCard("fd00::1", "10.0.3.1"))
	f.Add(roceCard(), []byte{wireVersion})
	f.Fuzz(func(t *testing.T, a, b []byte) {
		if Reaches(a, b) != Reaches(b, a) {
			t.Fatal("Reaches is not symmetric")
		}
		if !Reaches(a, b) {
			return
		}
		first, _ := decodeCard(a)
		second, _ := decodeCard(b)
		there, back := (&port{card: first, device: &verbs.Device{}}).path(&second, true), (&port{card: second, device: &verbs.Device{}}).path(&first, false)
		source, target, _ := route(&first, &second, true)
		if there.MTU != back.MTU || there.Address.Global != back.Address.Global ||
			there.Address.Global == 1 && (back.Address.GID != source.Raw || back.Address.SourceGID != target.Index) {
			t.Errorf("the way there is %+v, and back %+v", there, back)
		}
	})
}

func FuzzKeyAndHello(f *testing.F) {
	f.Add(key{1, 2, 3, true}.appendTo(nil))
	f.Add(pack(nil, hello{PSN: 5}))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, b []byte) {
		if k, err := decodeKey(b); err == nil && !bytes.Equal(k.appendTo(nil), b) {
			t.Errorf("key %+v came from other bytes", k)
		}
		if h, err := decodeHello(b); err == nil && !bytes.Equal(pack(nil, h), b) {
			t.Errorf("greeting %+v came from other bytes", h)
		}
	})
}

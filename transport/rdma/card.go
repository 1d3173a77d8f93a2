package rdma

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/gorun/gorun/internal/verbs"
)

const (
	// wireVersion changes with the cards, notes, keys, heads and sizes of fragment.
	wireVersion = 1

	// maxGIDs keeps a card under 256 bytes.
	maxGIDs = 12
)

// card is what a rank tells the others of its port: a head, and then its GIDs.
type card struct {
	cardHead
	gids []gid
}

type cardHead struct {
	Version    uint8
	Ethernet   bool
	Routed     bool // the user chose the GID, and so vouches for a route
	Global     bool // the port needs a global route header even on InfiniBand
	MTU        uint8
	ReadsIn    uint8
	LID        uint16
	ManagerLID uint16
}

// gid is one address of a port.
type gid struct {
	Raw   [16]byte
	Index uint8 // in the port's table
	Type  uint8
	Bits  uint8 // how many of Raw name the subnet
}

func (g gid) address() netip.Addr { return netip.AddrFrom16(g.Raw) }
func (g gid) linkLocal() bool     { return g.address().Unmap().IsLinkLocalUnicast() }

// rank is lower for a better address: RoCE v2 before v1, then IPv4 before IPv6.
func (g gid) rank() int {
	rank := 0
	if g.Type != verbs.GIDRoCEv2 {
		rank += 2
	}
	if !g.address().Is4In6() {
		rank++
	}
	return rank
}

func (g gid) subnetHolds(other gid) bool {
	return netip.PrefixFrom(g.address(), int(g.Bits)).Contains(other.address())
}

// pack appends a value of fixed size.
func pack[T any](to []byte, value T) []byte {
	to, err := binary.Append(to, binary.LittleEndian, value)
	if err != nil {
		panic(err) // T has no fixed size
	}
	return to
}

func (c *card) encode() []byte { return pack(pack(nil, c.cardHead), c.gids) }

func decodeCard(b []byte) (c card, err error) {
	n, err := binary.Decode(b, binary.LittleEndian, &c.cardHead)
	if err != nil {
		return c, errors.New("its card is cut short")
	}
	if c.Version != wireVersion {
		return c, fmt.Errorf("it speaks version %d of the verbs protocol, and this rank %d", c.Version, wireVersion)
	}
	b, size := b[n:], binary.Size(gid{})
	if len(b) == 0 || len(b) > maxGIDs*size || len(b)%size != 0 || c.MTU < verbs.MTU256 || c.MTU > verbs.MTU4096 {
		return c, errors.New("its card is malformed")
	}
	c.gids = make([]gid, len(b)/size)
	_, err = binary.Decode(b, binary.LittleEndian, c.gids)
	return c, err
}

// Reaches reports whether the ranks with these cards can talk over verbs. The order
// of the two does not matter.
func Reaches(a, b []byte) bool {
	first, err := decodeCard(a)
	if err != nil {
		return false
	}
	second, err := decodeCard(b)
	if err != nil {
		return false
	}
	_, _, ok := route(&first, &second, true)
	return ok
}

// route returns the pair of addresses to use: the first that fits in the order of
// the card that leads.
func route(own, theirs *card, leads bool) (source, target gid, ok bool) {
	if !leads {
		target, source, ok = route(theirs, own, true)
		return source, target, ok
	}
	// Most InfiniBand subnets keep the default prefix, so their manager tells them apart.
	if own.Ethernet != theirs.Ethernet || !own.Ethernet && own.ManagerLID != theirs.ManagerLID {
		return source, target, false
	}
	routed := own.Ethernet && own.Routed && theirs.Routed
	for _, s := range own.gids {
		for _, t := range theirs.gids {
			if s.Type == t.Type && s.rank() == t.rank() && (routed || s.subnetHolds(t) && t.subnetHolds(s)) {
				return s, t, true
			}
		}
	}
	return source, target, false
}

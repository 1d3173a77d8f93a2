package rdma

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/verbs"
)

// port is the port that a link uses, on an open card.
type port struct {
	device   *verbs.Device
	number   uint8
	attr     verbs.PortAttr
	card     card
	settings settings
}

func (p *port) String() string { return fmt.Sprintf("%s:%d", p.device.Name, p.number) }

// openPort picks among the usable ports: InfiniBand before Ethernet, then one with
// an address, then the fastest, then the first. So hosts that are built alike pick alike.
func openPort(s settings) (*port, error) {
	if s.library == "" {
		// Loading the library and its providers would tell the same, but slowly.
		if found, _ := os.ReadDir("/sys/class/infiniband"); len(found) == 0 {
			return nil, errors.New("the kernel lists no RDMA device in /sys/class/infiniband")
		}
	}
	lib, err := verbs.Load(cmp.Or(s.library, verbs.SystemLibrary))
	if err != nil {
		return nil, err
	}
	cards, err := lib.Cards()
	if err != nil {
		return nil, err
	}
	if len(cards) == 0 {
		return nil, errors.New("libibverbs finds no card: is its provider installed, and /dev/infiniband visible?")
	}
	var best *port
	var reasons []string
	for _, c := range cards {
		found, err := bestOfCard(lib, c, s)
		if err != nil {
			reasons = append(reasons, c.Name+": "+err.Error())
			continue
		}
		if found.beats(best) {
			best, found = found, best
		}
		if found != nil {
			_ = found.device.Close() // nothing was made on it
		}
	}
	if best == nil {
		return nil, errors.New(strings.Join(reasons, "; "))
	}
	return best, nil
}

func bestOfCard(lib *verbs.Library, c verbs.Card, s settings) (*port, error) {
	if s.card != "" && s.card != c.Name {
		return nil, fmt.Errorf("GORUN_VERBS_PORT asks for %s", s.card)
	}
	if c.Transport != verbs.TransportIB {
		return nil, errors.New("it is neither InfiniBand nor RoCE")
	}
	device, err := lib.Open(c.Name)
	if err != nil {
		return nil, err
	}
	var best *port
	var reasons []string
	for i := range device.Attr.Ports {
		p := &port{device: device, number: i + 1, settings: s}
		if s.port != 0 && s.port != int(p.number) {
			continue
		}
		if err := p.examine(); err != nil {
			reasons = append(reasons, fmt.Sprintf("port %d %v", p.number, err))
		} else if p.beats(best) {
			best = p
		}
	}
	if best == nil {
		_ = device.Close() // nothing was made on it
		return nil, errors.New(cmp.Or(strings.Join(reasons, ", "), fmt.Sprintf("it has no port %d", max(s.port, 1))))
	}
	return best, nil
}

// examine fills in the port's card, or says why the port is of no use.
func (p *port) examine() (err error) {
	if p.attr, err = p.device.Port(p.number); err != nil {
		return fmt.Errorf("cannot be queried: %w", err)
	}
	a, s := &p.attr, &p.settings
	switch {
	case a.State != verbs.PortActive:
		return errors.New("is not active")
	case a.MTU < verbs.MTU256 || a.MTU > verbs.MTU4096:
		return fmt.Errorf("has an unknown MTU, coded %d", a.MTU)
	case s.mtu > a.MTU:
		return fmt.Errorf("has an MTU of %d, below GORUN_VERBS_MTU", mtuBytes(a.MTU))
	}
	p.card.cardHead = cardHead{
		Version:    wireVersion,
		Ethernet:   a.LinkLayer == verbs.LinkEthernet,
		Routed:     s.gid >= 0,
		Global:     a.Flags&verbs.GRHRequired != 0,
		MTU:        uint8(cmp.Or(s.mtu, a.MTU)),
		ReadsIn:    uint8(min(p.device.Attr.MaxReadsIn, readsAtOnce)),
		LID:        a.LID,
		ManagerLID: a.ManagerLID,
	}
	if p.card.gids = p.gids(); len(p.card.gids) > 0 {
		return nil
	}
	if s.gid >= 0 {
		return fmt.Errorf("has no GID at index %d, which GORUN_VERBS_GID asks for", s.gid)
	}
	return errors.New("has no GID: give its network interface an address")
}

// down reports whether the port is known to be no longer active.
func (p *port) down() bool {
	now, err := p.device.Port(p.number)
	return err == nil && now.State != verbs.PortActive
}

// gids returns the addresses worth offering, best first.
func (p *port) gids() []gid {
	first, end := 0, min(int(p.attr.GIDs), math.MaxUint8+1)
	if p.settings.gid >= 0 {
		first, end = p.settings.gid, p.settings.gid+1
	} else if !p.card.Ethernet {
		end = 1
	}
	var all []gid
	for i := first; i < end; i++ {
		if e, err := p.device.GID(p.number, i); err == nil && e.GID != [16]byte{} {
			all = append(all, gid{Raw: e.GID, Index: uint8(i), Type: uint8(e.Type), Bits: subnetBits(&e)})
		}
	}
	// Every port has a link-local address, so two of them say nothing of whether the
	// ports are on one network. They serve only where there is no other.
	if slices.ContainsFunc(all, func(g gid) bool { return !g.linkLocal() }) {
		all = slices.DeleteFunc(all, gid.linkLocal)
	}
	slices.SortStableFunc(all, func(a, b gid) int { return a.rank() - b.rank() })
	return all[:min(len(all), maxGIDs)]
}

// subnetBits is the length of the subnet's prefix within a GID. Only the network
// interface knows it; without one, it is the usual length.
func subnetBits(e *verbs.GIDEntry) uint8 {
	own := netip.AddrFrom16(e.GID).Unmap()
	if device, err := net.InterfaceByIndex(int(e.Interface)); err == nil {
		addresses, _ := device.Addrs() // none is as good as an error here
		for _, a := range addresses {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr() == own {
				return uint8(128 - own.BitLen() + prefix.Bits())
			}
		}
	}
	if own.Is4() {
		return 96 + 24
	}
	return 64
}

func (p *port) beats(other *port) bool {
	switch {
	case other == nil:
		return true
	case p.card.Ethernet != other.card.Ethernet:
		return other.card.Ethernet
	case p.card.Ethernet && p.card.gids[0].linkLocal() != other.card.gids[0].linkLocal():
		return other.card.gids[0].linkLocal()
	}
	return p.rate() > other.rate()
}

// rate is the port's speed in Mb/s, from the codes of InfiniBand's PortInfo.
func (p *port) rate() int {
	lanes := map[uint8]int{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	each := map[uint8]int{1: 2500, 2: 5000, 4: 10000, 8: 10000, 16: 14000, 32: 25000, 64: 50000, 128: 100000}
	return lanes[p.attr.Width] * each[p.attr.Speed]
}

// path returns the way to the port of a card that this one reaches. Both ends must
// pick the same pair of addresses, so exactly one of them leads.
func (p *port) path(theirs *card, leads bool) verbs.Path {
	source, target, _ := route(&p.card, theirs, leads)
	address := verbs.Address{LID: theirs.LID, Port: p.number, ServiceLevel: uint8(p.settings.serviceLevel)}
	if p.card.Ethernet || p.card.Global || theirs.Global || p.card.Routed || theirs.Routed {
		address.Global, address.GID, address.SourceGID = 1, target.Raw, source.Index
		address.HopLimit, address.TrafficClass = hopLimit, uint8(p.settings.trafficClass)
	}
	return verbs.Path{
		Address:  address,
		MTU:      uint32(min(p.card.MTU, theirs.MTU)),
		ReadsOut: p.readsFrom(theirs),
		ReadsIn:  p.card.ReadsIn,
		Timeout:  ackTimeout, Retries: retries, RNRTimer: rnrTimer, RNRRetries: rnrRetries,
	}
}

// readsFrom is how many RDMA reads of that card's memory may be under way.
func (p *port) readsFrom(theirs *card) uint8 {
	return uint8(min(p.device.Attr.MaxReadsOut, int32(theirs.ReadsIn)))
}

// unlimited stands for no limit on locked memory, and survives arithmetic.
const unlimited = math.MaxInt / 2

// lockedLimit is how much memory may be registered. A privileged process may pass
// its limit, and only trying shows whether the privilege counts in a container.
func (p *port) lockedLimit() int {
	limit := memlockLimit()
	if limit >= plentiful {
		return limit
	}
	memory, err := mapMemory(limit + os.Getpagesize())
	if err != nil {
		return limit
	}
	defer unmapMemory(memory)
	region, err := p.device.Register(contract.Address(memory), len(memory), verbs.LocalWrite)
	if err != nil || region.Close() != nil {
		return limit
	}
	return unlimited
}

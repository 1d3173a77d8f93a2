package tcp

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// interfaceVariable names the interfaces or subnets that the link may use.
const interfaceVariable = "GORUN_INTERFACE"

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// address is one address of an interface of this host that is up.
type address struct {
	device string
	prefix netip.Prefix // the address itself, with the length of its subnet
	speed  int          // in Mbit/s; 0 if unknown, and -1 without a carrier
}

// choose returns the addresses to offer to other hosts, best first. wanted is the
// value of interfaceVariable.
func choose(all []address, wanted string) ([]netip.Addr, error) {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b address) int { return cmp.Compare(b.speed, a.speed) })
	var chosen []netip.Addr
	add := func(a address) {
		ip := a.prefix.Addr()
		needsZone := ip.Is6() && ip.IsLinkLocalUnicast()
		if !needsZone && len(chosen) < maxAddresses && !slices.Contains(chosen, ip) {
			chosen = append(chosen, ip)
		}
	}
	if strings.TrimSpace(wanted) == "" {
		for _, a := range all {
			if a.prefix.Addr().IsGlobalUnicast() {
				add(a)
			}
		}
		return chosen, nil
	}
	for _, item := range strings.FieldsFunc(wanted, func(r rune) bool { return r == ',' || r == ' ' }) {
		matches, err := matcher(item)
		if err != nil {
			return nil, fmt.Errorf("%s: %q is neither an interface (eth0, ib*) nor a subnet (10.1.0.0/16): %w",
				interfaceVariable, item, err)
		}
		for _, a := range all {
			if matches(a) {
				add(a)
			}
		}
	}
	if len(chosen) == 0 {
		var have []string
		for _, a := range all {
			have = append(have, a.device+" "+a.prefix.String())
		}
		return nil, fmt.Errorf("%s=%q matches no usable address of this host, which has: %s",
			interfaceVariable, wanted, cmp.Or(strings.Join(have, ", "), "none"))
	}
	return chosen, nil
}

// matcher reads a subnet, an address, or a pattern for the names of interfaces.
func matcher(item string) (func(address) bool, error) {
	if strings.Contains(item, "/") {
		subnet, err := netip.ParsePrefix(item)
		return func(a address) bool { return subnet.Contains(a.prefix.Addr()) }, err
	}
	if ip, err := netip.ParseAddr(item); err == nil {
		return func(a address) bool { return a.prefix.Addr() == ip }, nil
	}
	_, err := path.Match(item, "")
	return func(a address) bool {
		ok, _ := path.Match(item, a.device)
		return ok
	}, err
}

// candidates orders the addresses of another host: the one that last worked, those on
// a subnet of ours, then the rest. An address that this host has too, as with docker0,
// leads back here, so it is tried only if there is no other.
func candidates(ours []address, theirs []netip.Addr, worked netip.Addr) []netip.Addr {
	list := slices.DeleteFunc(slices.Clone(theirs), func(ip netip.Addr) bool {
		return slices.ContainsFunc(ours, func(a address) bool { return a.prefix.Addr() == ip })
	})
	if len(list) == 0 {
		return theirs
	}
	distance := func(ip netip.Addr) int {
		switch {
		case ip == worked:
			return 0
		case slices.ContainsFunc(ours, func(a address) bool { return a.prefix.Contains(ip) }):
			return 1
		}
		return 2
	}
	slices.SortStableFunc(list, func(a, b netip.Addr) int { return distance(a) - distance(b) })
	return list
}

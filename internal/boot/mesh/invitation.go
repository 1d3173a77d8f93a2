package mesh

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Invitation is all that a rank needs to answer the roll call.
type Invitation struct {
	Key       [32]byte
	Addresses []string // host:port of rank 0, likeliest first
}

// Board is where rank 0 leaves the invitation for the others.
type Board interface {
	// Post is called once, by rank 0.
	Post(ctx context.Context, inv Invitation) error
	// Read is called by each other rank before every attempt to reach rank 0. An
	// error ends the attempts, unless it is ErrNotPosted.
	Read(ctx context.Context) (Invitation, error)
}

// ErrNotPosted says that a Board is still empty.
var ErrNotPosted = errors.New("no invitation yet")

// MaxInvitation is the longest text of an invitation.
const MaxInvitation = 64 + maxAddresses*(1+maxAddressLength)

// Text returns the form that ParseInvitation reads. It holds the key.
func (inv Invitation) Text() []byte {
	return []byte(hex.EncodeToString(inv.Key[:]) + "," + strings.Join(inv.Addresses, ","))
}

// ParseInvitation reads what Text wrote. Its errors never quote the key.
func ParseInvitation(text []byte) (Invitation, error) {
	var inv Invitation
	if len(text) > MaxInvitation {
		return inv, fmt.Errorf("the invitation is longer than %d bytes", MaxInvitation)
	}
	digits, rest, _ := strings.Cut(string(text), ",")
	key, err := hex.DecodeString(digits)
	if err != nil || len(key) != len(inv.Key) {
		return inv, errors.New("the invitation does not start with a key")
	}
	copy(inv.Key[:], key)
	inv.Addresses, err = parseAddresses([]byte(rest))
	return inv, err
}

// parseAddresses reads a list of host:port with commas between.
func parseAddresses(text []byte) ([]string, error) {
	addresses := strings.SplitN(string(text), ",", maxAddresses+1)
	if len(addresses) > maxAddresses {
		return nil, fmt.Errorf("more than %d addresses", maxAddresses)
	}
	for _, address := range addresses {
		if err := CheckAddress(address); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

// CheckAddress accepts a host:port that can be called.
func CheckAddress(address string) error {
	if len(address) > maxAddressLength {
		return fmt.Errorf("an address is longer than %d bytes", maxAddressLength)
	}
	host, port, err := net.SplitHostPort(address)
	number, badPort := strconv.ParseUint(port, 10, 16)
	if err != nil || badPort != nil || number == 0 || host == "" || strings.ContainsAny(host, ", /\t\r\n") {
		return fmt.Errorf("%q is not HOST:PORT (or [IPV6]:PORT) with a port from 1 to 65535", address)
	}
	return nil
}

// addresses lists where this rank may be reached, likeliest first. proven, if
// valid, is an address of this host that has carried a connection.
func (m *Mesh) addresses(proven netip.Addr) ([]string, error) {
	bound := addrPort(m.listener.Addr())
	if !bound.Addr().IsUnspecified() {
		return []string{bound.String()}, nil
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing network interfaces: %w", err)
	}
	type candidate struct {
		ip   netip.Addr
		cost int
	}
	var candidates []candidate
	for _, ifc := range interfaces {
		prefixes, err := ifc.Addrs()
		if err != nil || ifc.Flags&net.FlagUp == 0 {
			continue
		}
		for _, p := range prefixes {
			prefix, err := netip.ParsePrefix(p.String())
			if err != nil {
				continue
			}
			ip := prefix.Addr()
			// An IPv6 link-local address means nothing without the caller's own zone.
			if ip.IsGlobalUnicast() || ip.Is4() && ip.IsLinkLocalUnicast() {
				candidates = append(candidates, candidate{ip, addressCost(ifc.Name, ip, proven, m.Prefer)})
			}
		}
	}
	if len(candidates) == 0 {
		candidates = []candidate{{ip: netip.AddrFrom4([4]byte{127, 0, 0, 1})}}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.cost, b.cost) })
	var addresses []string
	for _, c := range candidates[:min(len(candidates), maxAddresses)] {
		addresses = append(addresses, netip.AddrPortFrom(c.ip, bound.Port()).String())
	}
	return addresses, nil
}

// addressCost only orders the attempts: the handshake decides who answered.
func addressCost(name string, ip, proven netip.Addr, prefer string) int {
	for want := range strings.SplitSeq(prefer, ",") {
		want = strings.TrimSpace(want)
		named, _ := path.Match(want, name)
		subnet, _ := netip.ParsePrefix(want)
		if named || subnet.Contains(ip) || want == ip.String() {
			return -1
		}
	}
	for _, private := range []string{"docker", "br-", "virbr", "cni", "podman", "lxc", "kube-"} {
		if strings.HasPrefix(name, private) {
			return 3
		}
	}
	switch {
	case ip == proven:
		return 0
	case ip.Is4() && ip.IsGlobalUnicast():
		return 1
	}
	return 2
}

func addrPort(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String()) // a TCP address always parses
	return parsed
}

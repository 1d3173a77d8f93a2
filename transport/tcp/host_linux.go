package tcp

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/topology"
)

// hostAddresses lists the addresses of the interfaces that are up.
func hostAddresses() ([]address, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []address
	for _, device := range devices {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				all = append(all, address{device.Name, prefix, speed(&device)})
			}
		}
	}
	return all, nil
}

func speed(device *net.Interface) int {
	if device.Flags&net.FlagRunning == 0 {
		return -1
	}
	return nicSpeed(os.DirFS("/sys/class/net"), device.Name)
}

// nicSpeed is the speed of a real card or a bond. Other interfaces may claim one that means nothing,
// so a VLAN or a bridge has that of the fastest card beneath it.
func nicSpeed(interfaces fs.FS, name string) int {
	entries, _ := fs.ReadDir(interfaces, name) // without /sys, no speed is known
	fastest := 0
	for _, entry := range entries {
		if entry.Name() == "device" || entry.Name() == "bonding" {
			n, _ := strconv.Atoi(topology.Read(interfaces, name, "speed"))
			return max(n, 0)
		}
		if lower, ok := strings.CutPrefix(entry.Name(), "lower_"); ok {
			fastest = max(fastest, nicSpeed(interfaces, lower))
		}
	}
	return fastest
}

// identify names this network namespace on this machine. The addresses count as well,
// since virtual machines cloned from one snapshot share the rest.
func identify(all []address) stackID {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	text := fmt.Appendf(boot, "%s", namespace)
	for _, a := range all {
		if a.prefix.Addr().IsGlobalUnicast() {
			text = fmt.Appendf(text, " %v", a.prefix)
		}
	}
	sum := sha256.Sum256(text)
	return stackID(sum[:])
}

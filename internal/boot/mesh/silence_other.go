//go:build !linux

package mesh

import "net"

// limitSilence leaves it to the probes: only Linux has TCP_USER_TIMEOUT.
func limitSilence(net.Conn) {}

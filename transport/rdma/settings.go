package rdma

import (
	"math/bits"
	"os"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/verbs"
)

// settings are what the environment asks for.
type settings struct {
	library      string // or empty for the system's
	card         string // or empty for any
	port         int    // or 0 for any
	gid          int    // or -1 to choose
	mtu          uint32 // as verbs encodes it, or 0 for the port's
	serviceLevel int
	trafficClass int
}

func readSettings() (s settings, err error) {
	s.library = os.Getenv("GORUN_VERBS_LIBRARY")
	if text := os.Getenv("GORUN_VERBS_PORT"); text != "" {
		card, number, numbered := strings.Cut(text, ":")
		port, err := strconv.ParseUint(number, 10, 8)
		if card == "" || numbered && (err != nil || port == 0) {
			return s, fault.Invalid("GORUN_VERBS_PORT=%q: want a card, or a card and a port from 1, such as mlx5_0 or mlx5_0:1", text)
		}
		s.card, s.port = card, int(port)
	}
	if text := os.Getenv("GORUN_VERBS_MTU"); text != "" {
		n, err := strconv.ParseUint(text, 10, 16)
		if err != nil || n < 256 || n > 4096 || n&(n-1) != 0 {
			return s, fault.Invalid("GORUN_VERBS_MTU=%q: want 256, 512, 1024, 2048 or 4096", text)
		}
		s.mtu = verbs.MTU256 + uint32(bits.TrailingZeros64(n/256))
	}
	if s.gid, err = number("GORUN_VERBS_GID", -1, 255); err != nil {
		return s, err
	}
	if s.serviceLevel, err = number("GORUN_VERBS_SERVICE_LEVEL", 0, 15); err != nil {
		return s, err
	}
	s.trafficClass, err = number("GORUN_VERBS_TRAFFIC_CLASS", 0, 255)
	return s, err
}

func number(variable string, unset, most int) (int, error) {
	text := os.Getenv(variable)
	if text == "" {
		return unset, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > most {
		return 0, fault.Invalid("%s=%q: want a number from 0 to %d", variable, text, most)
	}
	return n, nil
}

func mtuBytes(mtu uint32) int { return 256 << (mtu - verbs.MTU256) }

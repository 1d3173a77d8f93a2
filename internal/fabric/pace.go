package fabric

import (
	"math/bits"
	"os"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/engine"
)

// pace tells whether ranks have to share cores: those of this machine outnumber the cores that they may
// use, or those of this host its quota. A machine may hold several hosts, such as containers.
func pace(all []introduction, own *introduction) engine.Pace {
	kernel, _, _ := strings.Cut(own.Identity, " ")
	var usable []byte
	onMachine, onHost := 0, 0
	for _, other := range all {
		if !strings.HasPrefix(other.Identity, kernel) {
			continue
		}
		onMachine++
		if other.Placement == own.Placement {
			onHost++
		}
		usable = append(usable, make([]byte, max(len(other.Cores)-len(usable), 0))...)
		for i, b := range other.Cores {
			usable[i] |= b
		}
	}
	cores := 0
	for _, b := range usable {
		cores += bits.OnesCount8(b)
	}
	quota, _ := strconv.Atoi(os.Getenv(envCores))
	if onMachine > cores || quota > 0 && onHost > quota {
		return engine.Oversubscribed
	}
	return engine.Dedicated
}

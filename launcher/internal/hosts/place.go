package hosts

import (
	"fmt"

	"github.com/gorun/gorun/internal/control"
)

// Place returns the index of each rank's host. It fills each host's slots in
// turn, and goes round again if ranks are left. With ranks 0 it fills every slot.
func Place(hosts []Host, ranks int) ([]int, error) {
	if ranks == 0 {
		for _, h := range hosts {
			if ranks += h.Slots; ranks > control.MaxRanks {
				return nil, fmt.Errorf("the hosts have more slots than the limit of %d ranks: give -n", control.MaxRanks)
			}
		}
	}
	placed := make([]int, 0, ranks)
	for i := 0; len(placed) < ranks; i = (i + 1) % len(hosts) {
		for range min(hosts[i].Slots, ranks-len(placed)) {
			placed = append(placed, i)
		}
	}
	return placed, nil
}

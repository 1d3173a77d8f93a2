package main

import (
	"math/bits"
	"slices"
	"strings"
	"testing"
)

// Frames and connections grow with the logarithm of the hosts, and the bytes of a large call
// do not grow.
func TestCostsGrowNoFasterThanTheyMust(t *testing.T) {
	const hosts = 200
	costs, err := count(t.Context(), hosts, 1, rows)
	if err != nil {
		t.Fatal(err)
	}
	log := bits.Len(hosts)
	for i, c := range costs {
		name, frames, bytes := rows[i].name, 3*log, 12*hosts*log
		if strings.HasSuffix(name, "KiB") {
			frames, bytes = 12*log, 4*8*long
		}
		if c.frames < log/2 || c.frames > frames || c.peers > 4*log || c.bytes > bytes {
			t.Errorf("%s on %d hosts: %+v; the bounds are %d frames, %d bytes and %d peers", name, hosts, c, frames, bytes, 4*log)
		}
	}
}

func TestShortBlocksLeaveAHostOnlyAlongTheLanes(t *testing.T) {
	const hosts, perHost = 8, 16
	const peers, sizes = 5, 2 // at distances of ±1, ±2 and 4 hosts; of fragments
	alltoall := slices.IndexFunc(rows, func(r row) bool { return strings.HasPrefix(r.name, "Alltoall") })
	costs, err := count(t.Context(), hosts, perHost, rows[alltoall:][:1])
	if err != nil {
		t.Fatal(err)
	}
	if most := slices.Max(costs[0].queuePairs); most < peers || most > peers*sizes {
		t.Errorf("a rank wants %d queue pairs; want one or two for each of %d peers", most, peers)
	}
}

func TestQueuePairsFitTheCard(t *testing.T) {
	const hosts, perHost = 3, 4
	costs, err := count(t.Context(), hosts, perHost, []row{everyPair})
	if err != nil {
		t.Fatal(err)
	}
	if wanted, made := onCard(costs[0].queuePairs, perHost); wanted != 2*perHost*perHost*(hosts-1) || made != wanted {
		t.Errorf("a host wants %d queue pairs and makes %d; want two for each pair of ranks", wanted, made)
	}
	if _, made := onCard(slices.Repeat([]int{3 * 15 * 128}, 16*128), 128); made > cardQueuePairs || made < cardQueuePairs*9/10 {
		t.Errorf("128 ranks on each of 16 hosts make %d queue pairs of %d", made, cardQueuePairs)
	}
}

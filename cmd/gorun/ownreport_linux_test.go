package main

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

func TestEachRankReportsItsOwnPartWithoutGorun(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	var ranks []*watched
	for rank := range 2 {
		ranks = append(ranks, watch(command(t, stuckPath, "ring").with("GORUN_STALL=100ms",
			"GORUN_ADDRESS="+listener.Addr().String(), "GORUN_SECRET=only for this test", "GORUN_SIZE=2", fmt.Sprint("GORUN_RANK=", rank))))
	}
	for rank, w := range ranks {
		report := w.shows(fmt.Sprintf("nothing has moved on rank %d for 100ms", rank),
			fmt.Sprintf("Send to rank %d with tag 7 on world", 1-rank), place(t, "ring"))
		if strings.Contains(report, "Deadlock") || strings.Contains(report, fmt.Sprintf("rank %d is", 1-rank)) {
			t.Errorf("rank %d speaks of what it cannot know:\n%s", rank, report)
		}
	}
}

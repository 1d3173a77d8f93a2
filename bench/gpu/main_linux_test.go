package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestAFailingPeerDropsOut(t *testing.T) {
	script := func(name, text string) contestant {
		return contestant{name: name, command: []string{"sh", "-c", text}, works: []string{allreduce}}
	}
	peers := []contestant{script("broken", "exit 3"), script("sound", "echo result allreduce:1024 250")}
	o := &options{ranks: []int{4}, sizes: []int{1024}, rounds: 2, peers: peers}
	r, err := play(t.Context(), o, append([]contestant{script(ours, "echo result allreduce:1024 10")}, peers...), io.Discard)
	if want := "broken on 4 ranks, in round 1: exit status 3"; fmt.Sprint(err) != want {
		t.Errorf("got error %q, want %q", err, want)
	}
	for _, want := range []string{"| 1 KiB | 10.0 | 250 | 25.0 |", "medians of 2 rounds"} {
		if got := r.table(o); !strings.Contains(got, want) {
			t.Errorf("the table lacks %q:\n%s", want, got)
		}
	}
}

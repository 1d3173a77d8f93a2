package main

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/control"
)

func TestFlags(t *testing.T) {
	got, err := parseFlags(strings.Fields("-np 3 -H a --host=b:2 -f one --hostfile two -machinefile three -x A -x B=c=d --tag-output " +
		"--timeout 90 --stall 2m --trace out --stats --keep-going --bind-to none --ssh rsh --dry-run --allow-run-as-root --oversubscribe app -n 5 --help"))
	want := control.Job{
		Command: []string{"app", "-n", "5", "--help"}, Ranks: 3, Hosts: []string{"a", "b:2"}, HostFiles: []string{"one", "two", "three"},
		Export: []string{"A", "B=c=d"}, SSH: "rsh", Timeout: 90 * time.Second, TagOutput: true, NoBind: true, KeepGoing: true, DryRun: true,
		Stall: 2 * time.Minute, Trace: "out", Stats: true,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestBadFlags(t *testing.T) {
	for _, args := range []string{
		"", "-n 2", "-n", "-n -1 app", "-n two app", "-n 65537 app", "-x =1 app", "--timeout soon app", "--timeout -1s app",
		"--stall soon app", "--stall -1s app", "--trace= app", "--bind-to socket app", "--mca btl tcp app",
	} {
		if job, err := parseFlags(strings.Fields(args)); err == nil {
			t.Errorf("%q was read as %+v", args, job)
		}
	}
}

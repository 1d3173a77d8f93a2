package machine

import (
	"os"
	"regexp"
	"runtime"
	"testing"
)

func TestProcessorAgreesWithTheKernelsView(t *testing.T) {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		t.Fatal(err)
	}
	want := Other
	switch {
	case runtime.GOARCH != "amd64":
	case regexp.MustCompile(`GenuineIntel\ncpu family\s*: 6\nmodel\s*: 85\n`).Match(info):
		want = Skylake
	case regexp.MustCompile(`vendor_id\s*: GenuineIntel`).Match(info):
		want = Intel
	case regexp.MustCompile(`AuthenticAMD\ncpu family\s*: 25\n`).Match(info):
		want = Zen3
	case regexp.MustCompile(`AuthenticAMD\ncpu family\s*: 26\n`).Match(info):
		want = Zen5
	}
	if got := Processor(); got != want {
		t.Errorf("got kind %d, want %d", got, want)
	}
}

package machine

import (
	"os"
	"regexp"
	"runtime"
	"testing"
)

func TestKernelCopyAgreesWithTheKernelsViewOfTheProcessor(t *testing.T) {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		t.Fatal(err)
	}
	want := Fair
	switch {
	case runtime.GOARCH != "amd64":
	case regexp.MustCompile(`vendor_id\s*: GenuineIntel`).Match(info):
		want = Cheap
	case regexp.MustCompile(`AuthenticAMD\ncpu family\s*: 25\n`).Match(info):
		want = Dear
	}
	if got := KernelCopy(); got != want {
		t.Errorf("got cost %d, want %d", got, want)
	}
}

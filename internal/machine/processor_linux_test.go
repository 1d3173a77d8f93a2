package machine

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"testing"
)

func TestLastCacheAgreesWithTheKernelsView(t *testing.T) {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		t.Fatal(err)
	}
	if has := bytes.Contains(info, []byte(" cldemote")); Demotes() && !has || !Demotes() && has && bytes.Contains(info, []byte("Xeon")) {
		t.Errorf("Demotes is %v, and the kernel says %v", Demotes(), has)
	}
	want := 0
	if size, err := os.ReadFile("/sys/devices/system/cpu/cpu0/cache/index3/size"); err == nil && Demotes() {
		if _, err := fmt.Sscanf(string(size), "%dK", &want); err != nil {
			t.Fatal(err)
		}
	}
	if got := LastCache(); got != want<<10 {
		t.Errorf("got %d bytes, want %d KiB", got, want)
	}
}

func TestOnlyAThirdLevelCacheIsMeasured(t *testing.T) {
	const unified, fifteenWaysOfLines, sets = 3, 14<<22 | 63, 114688
	for level, want := range map[uint32]int{0: 0, 2: 0, 3: 105 << 20, 4: 0} {
		if got := thirdLevel(level<<5|unified, fifteenWaysOfLines, sets-1, 0); got != want {
			t.Errorf("level %d: got %d bytes, want %d", level, got, want)
		}
	}
}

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

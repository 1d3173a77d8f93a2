package loop

import (
	"strings"
	"testing"
	"time"
)

func TestTextIsWhatTheTwinReads(t *testing.T) {
	want := Loop{Op: "bcast", Metric: Time, Bytes: 1024, Rewrite: true, Budget: 20 * time.Millisecond}
	const text = "bcast:time:1024:0:1:20000"
	if got, err := Parse(text); got != want || err != nil || want.String() != text {
		t.Fatalf("Parse gave %v, %v; String gave %s", got, err, want)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{
		"", "bcast", "bcast:time:-8:0:0:1", "bcast:time:8:2:0:1", "bcast:time:8:0:0:1:1",
		"bcast:time:999999999999:0:0:1", "bcast:time:8:0:0:9223372036854775807", strings.Repeat("x", 100) + ":time:8:0:0:1",
	} {
		if l, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %v, want an error", text, l)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("allreduce:time:65536:1:0:20000")
	f.Add("a b:c:1:1:1")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := Parse(text); err == nil && (l.String() != text || l.Bytes < 0 || l.Bytes > MaxBytes) {
			t.Fatalf("Parse(%q) = %#v", text, l)
		}
	})
}

package remote

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitCommand(t *testing.T) {
	got, err := SplitCommand(` ssh  -i my\ key -o 'A=b "c"' "" "\$x\y\"" $HOME`)
	if want := []string{"ssh", "-i", "my key", "-o", `A=b "c"`, "", `$x\y"`, "$HOME"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	for _, text := range []string{"", " ", "ssh 'a", `ssh "a`, `ssh \`} {
		if words, err := SplitCommand(text); err == nil {
			t.Errorf("%q was read as %q", text, words)
		}
	}
}

func FuzzSplitCommand(f *testing.F) {
	for _, text := range []string{"ssh -p 22", `a'b'"c\"" \ `, "'", "\xff"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		words, err := SplitCommand(text)
		if err != nil {
			return
		}
		var quoted []string
		for _, word := range words {
			quoted = append(quoted, quote(word))
		}
		if again, err := SplitCommand(strings.Join(quoted, " ")); err != nil || !slices.Equal(again, words) {
			t.Errorf("%q, quoted, was read as %q, %v", words, again, err)
		}
	})
}

package remote

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strings"
	"testing"
)

// greeted runs greet against a host that says text, and returns what is left unread.
func greeted(t *testing.T, text io.Reader) (*bufio.Reader, error) {
	t.Helper()
	stdout, unused, err := os.Pipe() // only for its deadlines
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdout.Close(), unused.Close() }()
	in := bufio.NewReader(text)
	return in, (&Link{stdout: stdout, stdin: stdout}).greet(in) // what it writes goes nowhere
}

func FuzzGreeting(f *testing.F) {
	for _, text := range []string{
		"Welcome!\nno newline" + saysHere + "\r\n" + saysReady + "\nframes",
		saysHere + "\n" + saysSend + "Plan9 mips\n",
		strings.Repeat("x", 5000) + saysReady + "\n",
		saysReady,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		in, err := greeted(t, bytes.NewReader(text))
		if err != nil {
			return
		}
		rest, _ := io.ReadAll(in)
		if taken := text[:len(text)-len(rest)]; !bytes.HasSuffix(bytes.TrimSpace(taken), []byte(saysReady)) || taken[len(taken)-1] != '\n' {
			t.Fatalf("control messages would begin after %q", taken)
		}
	})
}

func TestALongGreetingIsPassedUpToTheLimit(t *testing.T) {
	for length, passes := range map[int]bool{maxGreeting / 2: true, maxGreeting: false} {
		_, err := greeted(t, strings.NewReader(strings.Repeat("x", length)+"\n"+saysReady+"\n"))
		if (err == nil) != passes || err != nil && !strings.Contains(err.Error(), "without end") {
			t.Errorf("after %d bytes from a login script: %v", length, err)
		}
	}
}

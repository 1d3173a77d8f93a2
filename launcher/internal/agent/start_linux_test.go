package agent

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/proc"
)

func TestARankGetsTheDoorWhateverItsStandardFilesAre(t *testing.T) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = null.Close() }()
	stdin, err := unix.FcntlInt(null.Fd(), unix.F_DUPFD_CLOEXEC, doorFD-1)
	if err != nil || stdin != doorFD-1 {
		t.Fatalf("got descriptor %d, not the one just below the door: %v", stdin, err)
	}
	var mu sync.Mutex
	var output strings.Builder
	done := make(chan struct{})
	start := &control.Start{Size: 1, Ranks: []int{0}, Args: []string{"-c", fmt.Sprintf("readlink /proc/$$/fd/%d", doorFD)}}
	_, err = Start(start, Config{Reaper: proc.NewReaper(), Path: "/bin/sh", Stdin: stdin, Emit: func(m *control.Message) {
		mu.Lock()
		defer mu.Unlock()
		if m.Output != nil {
			output.Write(m.Output.Data)
		} else if m.Done != nil {
			close(done)
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	if <-done; !strings.HasPrefix(output.String(), "socket:") {
		t.Errorf("descriptor %d of the rank is %q, not a socket", doorFD, output.String())
	}
}

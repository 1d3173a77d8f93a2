package rtc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/gorun/gorun/internal/gpu/native"
)

// The child is this program again, started as
//
//	gorun-compile LIBRARY SYMBOL… OPTION…
//
// It reads the source from standard input, and writes the code to descriptor 3 or
// its complaint to standard error. Standard output is left to whatever the
// program's other packages print as they initialise.
const (
	childName = "gorun-compile"
	codeFD    = 3

	// complaintLimit keeps the start of a crash, and not a dump of every thread.
	complaintLimit = 16 << 10
)

// The child takes over before main runs.
func init() {
	if len(os.Args) < 2+len(Symbols{}) || os.Args[0] != childName {
		return
	}
	if err := serve(os.Args[1], Symbols(os.Args[2:]), os.Args[2+len(Symbols{}):]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit lingers for a second under the race detector
}

func serve(file string, symbols Symbols, options []string) error {
	source, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	found, err := native.Open(file)
	if err != nil {
		return err
	}
	l, err := bind(found, symbols)
	if err != nil {
		return err
	}
	var code []byte
	native.KeepSignals(func() { code, err = l.compileHere(string(source), options) })
	if err == nil {
		_, err = os.NewFile(codeFD, "code").Write(code)
	}
	return err
}

var errNoChild = errors.New("this program cannot start itself")

// isProgram reports false when gorun is a library inside some other program.
func isProgram() bool {
	info, ok := debug.ReadBuildInfo()
	return !ok || !slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie"
	})
}

func (l *Library) compileInChild(source string, options []string) ([]byte, error) {
	if !isProgram() {
		return nil, errNoChild
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("starting the compiler: %w", err)
	}
	defer func() { _ = r.Close() }()

	// A compiler opens its neighbours by name alone.
	path := strings.TrimPrefix(os.Getenv("LD_LIBRARY_PATH")+":"+filepath.Dir(l.file), ":")
	var complaint bytes.Buffer
	child := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       slices.Concat([]string{childName, l.file}, l.symbols[:], options),
		Env:        append(os.Environ(), "LD_LIBRARY_PATH="+path),
		Stdin:      strings.NewReader(source),
		Stderr:     &complaint,
		ExtraFiles: []*os.File{w},
	}
	err = child.Start()
	_ = w.Close()
	if err != nil {
		return nil, errNoChild
	}
	code, readErr := io.ReadAll(r)
	err = child.Wait()
	text := strings.TrimSpace(string(complaint.Next(complaintLimit)))
	switch {
	case err == nil && readErr == nil && len(code) > 0:
		return code, nil
	case child.ProcessState.ExitCode() == 1 && text != "":
		return nil, errors.New(text)
	case err == nil && readErr == nil:
		return nil, fmt.Errorf("%s gave no code for %s", l.file, strings.Join(options, " "))
	}
	text, _, _ = strings.Cut(text, "\n\ngoroutine ")
	return nil, fmt.Errorf("%s crashed, and may be too old for %s: %w\n%s", l.file, options[0], errors.Join(err, readErr), text)
}

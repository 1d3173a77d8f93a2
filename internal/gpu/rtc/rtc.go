// Package rtc compiles kernels with hiprtc or NVRTC, which have the same calls.
//
// It compiles in a child process. hiprtc replaces the signal handlers and crashes
// on a target that it does not know, and both keep a great deal of memory.
package rtc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/native"
)

// Symbols names a compiler's calls, in the order of the constants below.
type Symbols [9]string

const (
	version = iota
	errorString
	create
	compile
	destroy
	logSize
	getLog
	codeSize
	getCode
)

// Library is an installed compiler.
type Library struct {
	symbols  Symbols
	calls    [len(Symbols{})]native.Func
	file     string
	identity string
}

// Find opens the compiler that the environment variable names, or else the first
// of candidates that loads. Its error is driver.ErrNoCompiler.
func Find(variable string, symbols Symbols, candidates ...string) (*Library, error) {
	found, err := native.Find(variable, candidates...)
	var l *Library
	if err == nil {
		l, err = bind(found, symbols)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrNoCompiler, err)
	}
	return l, nil
}

func bind(found *native.Library, symbols Symbols) (*Library, error) {
	l := &Library{symbols: symbols}
	var wanted []native.Symbol
	for i, name := range symbols {
		wanted = append(wanted, l.calls[i].Named(name))
	}
	if err := found.Bind(wanted...); err != nil {
		return nil, err
	}
	f := native.NewFrame()
	defer f.Release()
	if err := l.do(f, version, f.Ref(0), f.Ref(1)); err != nil {
		return nil, err
	}
	if l.file = l.calls[version].File(); l.file == "" {
		l.file = found.Name
	}
	// hiprtc has reported one version through many releases, so the file counts too.
	l.identity = fmt.Sprintf("%d.%d", f.Out[0], f.Out[1])
	if real, err := filepath.EvalSymlinks(l.file); err == nil {
		if info, err := os.Stat(real); err == nil {
			l.identity += fmt.Sprintf(" %s %d %d", filepath.Base(real), info.Size(), info.ModTime().Unix())
		}
	}
	return l, nil
}

func (l *Library) do(f *native.Frame, call int, args ...uintptr) error {
	status := f.Status(&l.calls[call], args...)
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", l.symbols[call], native.GoString(f.Call(&l.calls[errorString], uintptr(status))))
}

// For returns l as the compiler for the target that the option selects.
func (l *Library) For(target string) driver.Compiler { return compiler{l, target} }

type compiler struct {
	*Library
	target string
}

func (c compiler) Identity() string { return c.identity + " " + c.target }

func (c compiler) Compile(source string, options []string) (code []byte, err error) {
	options = slices.Concat([]string{c.target}, options)
	if code, err = c.compileInChild(source, options); errors.Is(err, errNoChild) {
		native.KeepSignals(func() { code, err = c.compileHere(source, options) })
	}
	return code, err
}

func (l *Library) compileHere(source string, options []string) ([]byte, error) {
	f := native.NewFrame()
	defer f.Release()
	if err := l.do(f, create, f.Ref(0), f.String(source), f.String("kernel"), 0, 0, 0); err != nil {
		return nil, err
	}
	program := f.Out[0]
	defer func() { f.Call(&l.calls[destroy], f.RefTo(0, program)) }()
	fetch := func(size, get int) ([]byte, error) {
		if err := l.do(f, size, program, f.Ref(1)); err != nil || f.Out[1] == 0 {
			return nil, err
		}
		b := make([]byte, f.Out[1], f.Out[1]+1) // some releases add a zero that they did not count
		return b, l.do(f, get, program, f.Bytes(b))
	}

	for _, option := range options {
		f.Append(f.String(option))
	}
	if err := l.do(f, compile, program, uintptr(len(options)), f.Array()); err != nil {
		log, _ := fetch(logSize, getLog) // the failure is worth reporting without it
		return nil, fmt.Errorf("%w\n%s", err, strings.TrimSpace(native.Text(log)))
	}
	return fetch(codeSize, getCode)
}

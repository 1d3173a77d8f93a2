package opencl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/native"
)

// kernels is the cl_kernel objects of a context. One holds its arguments, so the
// lock covers setting them and the launch.
type kernels struct {
	sync.Mutex
	of map[driver.Module][]uintptr
}

// Compiler returns c: every OpenCL driver compiles.
func (c *context) Compiler() (driver.Compiler, error) { return c, nil }

func (c *context) Identity() string { return c.versions + " " + c.Target }

func (c *context) buildProgram(s *sequence, program uintptr, options string) {
	if s.err != nil {
		return
	}
	native.KeepSignals(func() { s.do(&c.build, program, 1, s.RefTo(0, c.id), s.String(options), 0, 0) })
	if failure := s.err; failure != nil {
		s.err = nil
		log := s.query(&c.buildInfo, program, c.id, programBuildLog)
		s.err = fmt.Errorf("%w\n%s", failure, strings.TrimSpace(native.Text(log)))
	}
}

func (c *context) Compile(source string, options []string) ([]byte, error) {
	s := begin()
	program := s.create(&c.fromSource, c.handle, 1, s.RefTo(0, s.String(source)), 0)
	c.buildProgram(&s, program, strings.Join(options, " "))
	code := make([]byte, s.number(&c.programInfo, program, programBinarySizes))
	s.do(&c.programInfo, program, programBinaries, wordSize, s.RefTo(0, s.Bytes(code)), 0)
	if program != 0 {
		s.Call(&c.releaseProgram, program)
	}
	return code, s.end()
}

func (c *context) Load(code []byte) (driver.Module, error) {
	s := begin()
	program := s.create(&c.fromBinary, c.handle, 1, s.RefTo(0, c.id), s.RefTo(1, uintptr(len(code))), s.RefTo(2, s.Bytes(code)), 0)
	if c.buildProgram(&s, program, ""); s.err != nil && program != 0 {
		s.Call(&c.releaseProgram, program)
	}
	return driver.Module(program), s.end()
}

func (c *context) Unload(m driver.Module) error {
	if err := c.waitAll(); err != nil {
		return err
	}
	c.kernels.Lock()
	defer c.kernels.Unlock()
	s := begin()
	for _, kernel := range c.kernels.of[m] {
		s.do(&c.releaseKernel, kernel)
	}
	delete(c.kernels.of, m)
	s.do(&c.releaseProgram, uintptr(m))
	return s.end()
}

func (c *context) Function(m driver.Module, name string) (driver.Function, error) {
	s := begin()
	kernel := s.create(&c.newKernel, uintptr(m), s.String(name))
	if err := s.end(); err != nil {
		return 0, err
	}
	c.kernels.Lock()
	defer c.kernels.Unlock()
	if c.kernels.of == nil {
		c.kernels.of = map[driver.Module][]uintptr{}
	}
	c.kernels.of[m] = append(c.kernels.of[m], kernel)
	return driver.Function(kernel), nil
}

// Params leaves the sizes to clSetKernelArg, which checks them.
func (c *context) Params(f driver.Function) ([]int, bool) {
	s := begin()
	count := s.number(&c.kernelInfo, uintptr(f), kernelNumArgs)
	return make([]int, count), s.end() == nil
}

func (c *context) Launch(q driver.Queue, f driver.Function, l *driver.Launch) error {
	if l.Shared != 0 {
		return fmt.Errorf("%w: OpenCL has no dynamic shared memory; declare a __local array", errors.ErrUnsupported)
	}
	c.kernels.Lock()
	defer c.kernels.Unlock()
	s := begin()
	for i, arg := range l.Args {
		if arg.Pointer {
			s.do(&c.setPointerArg, uintptr(f), uintptr(i), uintptr(binary.LittleEndian.Uint64(arg.Value)))
		} else {
			s.do(&c.setArg, uintptr(f), uintptr(i), uintptr(len(arg.Value)), s.Bytes(arg.Value))
		}
		if s.err != nil {
			return fmt.Errorf("argument %d: %w", i, s.end())
		}
	}
	if len(l.Indirect) > 0 {
		s.do(&c.setExecInfo, uintptr(f), execInfoSVMPtrs, uintptr(wordSize*len(l.Indirect)), native.Address(s.Frame, l.Indirect))
	}
	for i := range 3 {
		s.Out[i], s.Out[3+i] = uintptr(l.Blocks[i]*l.Threads[i]), uintptr(l.Threads[i])
	}
	s.do(&c.launch, uintptr(q), uintptr(f), 3, 0, s.RefTo(0, s.Out[0]), s.RefTo(3, s.Out[3]), 0, 0, 0)
	s.do(&c.flush, uintptr(q))
	return s.end()
}

// Package hip drives AMD GPUs through the HIP runtime of ROCm 5, 6 or 7.
package hip

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/gorun/gorun/internal/gpu/cuhip"
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/native"
	"github.com/gorun/gorun/internal/gpu/rtc"
)

// The variables that name the libraries.
const (
	Variable         = "GORUN_HIP_LIBRARY"
	CompilerVariable = "GORUN_HIPRTC_LIBRARY"
)

type library struct {
	calls
	vendor  cuhip.Vendor
	version int
	devices []driver.Info
	hiprtc  func() (*rtc.Library, error)
}

// candidates lists where a library may be: under ROCM_PATH, known to the system's
// loader, or where ROCm installs by default, which is likely newer than a
// distribution's ROCm 5.
func candidates(name string) []string {
	var list []string
	if root := os.Getenv("ROCM_PATH"); root != "" {
		list = append(list, filepath.Join(root, "lib", name))
	}
	return append(list, name+".7", name+".6", "/opt/rocm/lib/"+name, name+".5", name)
}

// Load opens the runtime and lists its devices.
func Load() (driver.Driver, error) {
	l, err := bind()
	if err != nil {
		return nil, err
	}
	native.KeepSignals(func() { err = l.start() })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.init.File(), err)
	}
	return l, nil
}

func bind() (*library, error) {
	found, err := native.Find(Variable, candidates("libamdhip64.so")...)
	if err != nil {
		return nil, err
	}
	l := new(library)
	if err := found.Bind(l.symbols()...); err != nil {
		return nil, err
	}
	l.vendor = cuhip.Vendor{Calls: &l.Calls, Get: &l.getDevice, Set: &l.setDevice, None: ^uintptr(0), Describe: l.describe}
	l.hiprtc = sync.OnceValues(l.findCompiler)
	return l, nil
}

// describe also clears the thread's last error, which another library in this
// process would take for its own.
func (l *library) describe(f *native.Frame, status int32) string {
	f.Call(&l.lastError)
	return native.GoString(f.Call(&l.errorString, uintptr(status)))
}

func (l *library) start() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	f := native.NewFrame()
	defer f.Release()
	if err := l.vendor.Do(f, &l.init, 0); err != nil {
		return err
	}
	if err := l.vendor.Do(f, &l.runtimeVersion, f.Ref(0)); err != nil {
		return err
	}
	l.version = int(f.Out[0])
	l.vendor.ImportFlags = cuhip.LazyPeerAccess
	if l.major() < 6 {
		l.vendor.ImportFlags = ipcLazyPeerAccess5
	}
	if err := l.vendor.Do(f, &l.deviceCount, f.Ref(0)); err != nil {
		return err
	}
	for i := range f.Out[0] {
		info, err := l.info(f, i)
		if err != nil {
			return err
		}
		l.devices = append(l.devices, info)
	}
	if len(l.devices) == 0 {
		return errors.New("no device is visible")
	}
	return nil
}

func (l *library) major() int { return l.version / versionMajor }

func (l *library) info(f *native.Frame, ordinal uintptr) (driver.Info, error) {
	name, uuid, bus, properties := make([]byte, 256), make([]byte, 16), make([]byte, 16), make([]byte, propertiesRoom)
	err := errors.Join(
		l.vendor.Do(f, &l.deviceName, f.Bytes(name), uintptr(len(name)), ordinal),
		l.vendor.Do(f, &l.deviceUUID, f.Bytes(uuid), ordinal),
		l.vendor.Do(f, &l.deviceBus, f.Bytes(bus), uintptr(len(bus)), ordinal),
		l.vendor.Do(f, &l.properties, f.Bytes(properties), ordinal),
		l.vendor.Do(f, &l.deviceMemory, f.Ref(0), ordinal),
	)
	arch := archOffset5
	if strings.HasSuffix(l.properties.Name, "R0600") {
		arch = archOffset
	}
	// A card with no serial number has the UUID "XX" or none, as does its neighbour.
	if text := native.Text(uuid); text == "XX" || [16]byte(uuid) == [16]byte{} {
		uuid = bus
	}
	info := driver.Info{Name: native.Text(name), UUID: [16]byte(uuid), Memory: int(f.Out[0]), Target: native.Text(properties[arch:][:archLen])}
	if info.Name == "" { // the name comes from a table that a container may lack
		info.Name = info.Target
	}
	return info, err
}

// findCompiler prefers the hiprtc beside the runtime, which is of the same release.
// Before ROCm 5.3 it is part of the runtime.
func (l *library) findCompiler() (*rtc.Library, error) {
	file := l.init.File()
	beside := filepath.Join(filepath.Dir(file), "libhiprtc.so")
	list := []string{fmt.Sprintf("%s.%d", beside, l.major()), beside}
	if l.major() < 6 {
		list = append(list, file)
	}
	return rtc.Find(CompilerVariable, compilerSymbols, append(list, candidates("libhiprtc.so")...)...)
}

func (l *library) Devices() []driver.Info { return l.devices }

func (l *library) Open(ordinal int) (driver.Context, error) {
	c := l.context(ordinal, 0)
	call := c.Enter()
	call.Do(&l.primaryContext, call.Ref(0), uintptr(ordinal))
	c.handle = call.Out[0]
	return c, call.Leave()
}

func (l *library) Adopt(ordinal int, handle uintptr) driver.Context {
	return l.context(ordinal, handle)
}

func (l *library) context(ordinal int, handle uintptr) *context {
	return &context{cuhip.Context{Vendor: &l.vendor, Current: uintptr(ordinal)}, l, handle}
}

// Locate reports the primary context, since a HIP device has no other.
func (l *library) Locate(addr uint64) (ordinal int, context uintptr, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	f := native.NewFrame()
	defer f.Release()
	if err := l.vendor.Do(f, &l.pointerAttribute, f.Ref(0), attributeMemoryType, uintptr(addr)); err != nil {
		return 0, 0, err
	}
	want := uintptr(memoryTypeDevice)
	if l.major() < 6 {
		want = memoryTypeDevice5
	}
	if f.Out[0] != want {
		return 0, 0, fmt.Errorf("its hipMemoryType is %d", f.Out[0])
	}
	err = l.vendor.Do(f, &l.pointerAttribute, f.Ref(0), attributeOrdinal, uintptr(addr))
	return int(int32(f.Out[0])), 0, err
}

type context struct {
	cuhip.Context
	library *library
	handle  uintptr
}

func (c *context) Handle() uintptr { return c.handle }

func (c *context) Extent(addr uint64) (driver.Extent, error) {
	call := c.Enter()
	call.Do(&c.library.addressRange, call.Ref(0), call.Ref(1), uintptr(addr))
	call.Do(&c.library.pointerAttribute, call.Ref(2), attributeBufferID, uintptr(addr))
	e := driver.Extent{Base: uint64(call.Out[0]), Size: int(call.Out[1]), ID: uint64(call.Out[2])}
	return e, call.Leave()
}

func (c *context) Copy(q driver.Queue, dst, src uint64, n int) error {
	return c.Run(&c.library.memcpy, uintptr(dst), uintptr(src), uintptr(n), memcpyDefault, uintptr(q))
}

func (c *context) Reach(peer driver.Context) error {
	other, ok := peer.(*context)
	if !ok || other.library != c.library {
		return errors.ErrUnsupported
	}
	return c.EnablePeer(&c.library.canAccessPeer, &c.library.enablePeer, int(c.Current), int(other.Current), &other.Context)
}

func (c *context) Params(driver.Function) ([]int, bool) { return nil, false }

func (c *context) Compiler() (driver.Compiler, error) {
	lib, err := c.library.hiprtc()
	if err != nil {
		return nil, err
	}
	return lib.For(targetOption(c.library.devices[c.Current].Target)), nil
}

// targetOption uses the one spelling that every hiprtc from ROCm 5 on takes.
func targetOption(target string) string { return "--gpu-architecture=" + target }

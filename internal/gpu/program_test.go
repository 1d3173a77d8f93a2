package gpu

import (
	"errors"
	"testing"

	"github.com/gorun/gorun/internal/gpu/diskcache"
	"github.com/gorun/gorun/internal/gpu/driver"
)

// counting is a compiler whose code is its source, and that counts its runs.
type counting struct {
	driver.Context
	identity string
	compiles int
	refusals int // of the next loads
}

func (c *counting) Compiler() (driver.Compiler, error) { return c, nil }
func (c *counting) Identity() string                   { return c.identity }

func (c *counting) Compile(source string, _ []string) ([]byte, error) {
	c.compiles++
	return []byte(source), nil
}

func (c *counting) Load([]byte) (driver.Module, error) {
	if c.refusals > 0 {
		c.refusals--
		return 0, errors.New("refused")
	}
	return 1, nil
}

func TestWhenCodeIsCompiledAgain(t *testing.T) {
	t.Setenv(diskcache.Variable, t.TempDir())
	for _, step := range []struct {
		why, identity, source string
		options               []string
		refusals, compiles    int
	}{
		{"the first time", "1", "a", nil, 0, 1},
		{"the same", "1", "a", nil, 0, 0},
		{"another compiler or target", "2", "a", nil, 0, 1},
		{"another source", "1", "b", nil, 0, 1},
		{"another option", "1", "a", []string{"-DX"}, 0, 1},
		{"the driver refuses the entry", "1", "a", nil, 1, 1},
		{"the new entry", "1", "a", nil, 0, 0},
		{"a vendor's header", "1", "#include <hip/hip_fp16.h>", nil, 0, 1},
		{"a vendor's header again", "1", "#include <hip/hip_fp16.h>", nil, 0, 0},
		{"the user's header", "1", "\n # include \"mine.h\"", nil, 0, 1},
		{"the user's header again", "1", "\n # include \"mine.h\"", nil, 0, 1},
		{"the user's directory", "1", "a", []string{"-I."}, 0, 1},
		{"the user's directory again", "1", "a", []string{"-I."}, 0, 1},
	} {
		fake := &counting{identity: step.identity, refusals: step.refusals}
		c := &Context{device: &Device{backend: &backend{name: "hip"}}, driver: fake}
		if _, code, err := c.build(step.source, step.options); err != nil || string(code) != step.source || fake.compiles != step.compiles {
			t.Errorf("%s: %d compiles, want %d; code %q, error %v", step.why, fake.compiles, step.compiles, code, err)
		}
	}
}

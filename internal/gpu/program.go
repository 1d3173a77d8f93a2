package gpu

import (
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/kernel"
)

func (c *Context) buildReducer(v kernel.Variant) (driver.Module, error) {
	compiler, err := c.driver.Compiler()
	if err != nil {
		return 0, err
	}
	code, err := compiler.Compile(v.Source(), kernel.Options(c.device.Driver()))
	if err != nil {
		return 0, err
	}
	return c.driver.Load(code)
}

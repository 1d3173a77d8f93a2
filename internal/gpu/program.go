package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/gpu/diskcache"
	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/kernel"
)

// build compiles source, or takes its code from the cache, and loads it.
func (c *Context) build(source string, options []string) (m driver.Module, code []byte, err error) {
	compiler, err := c.driver.Compiler()
	if err != nil {
		return 0, nil, err
	}
	cache := diskcache.Default()
	if readsFiles(source, options) {
		cache = diskcache.Cache{}
	}
	key := diskcache.KeyOf(slices.Concat([]string{c.device.Driver(), compiler.Identity(), source}, options)...)
	for again := true; ; again = false {
		code, hit, err := cache.Get(key, func() ([]byte, error) { return compiler.Compile(source, options) })
		if err != nil {
			return 0, nil, err
		}
		if m, err = c.driver.Load(code); err == nil || !hit || !again {
			return m, code, err
		}
		cache.Forget(key) // intact, but this driver will not have it
	}
}

// readsFiles reports whether the code may depend on the user's headers, which the
// cache's key does not cover.
func readsFiles(source string, options []string) bool {
	for line := range strings.Lines(source) {
		if directive, ok := strings.CutPrefix(strings.TrimSpace(line), "#"); ok {
			file, ok := strings.CutPrefix(strings.TrimSpace(directive), "include")
			if file = strings.TrimSpace(file); ok && (!strings.HasPrefix(file, "<") || strings.HasPrefix(file, "</")) {
				return true
			}
		}
	}
	return slices.ContainsFunc(options, func(o string) bool {
		return strings.HasPrefix(o, "-I") || strings.HasPrefix(o, "-isystem") || strings.Contains(o, "include")
	})
}

func (c *Context) buildReducer(v kernel.Variant) (driver.Module, error) {
	m, _, err := c.build(v.Source(), kernel.Options(c.device.Driver()))
	if err == nil || c.device.Driver() != "cuda" {
		return m, err
	}
	// NVRTC is absent, or older than the GPU. The driver compiles PTX by itself, and
	// keeps a cache of its own.
	ptx, ptxErr := v.PTX()
	if ptxErr == nil {
		m, ptxErr = c.driver.Load(ptx)
	}
	if ptxErr != nil {
		return 0, errors.Join(err, fmt.Errorf("and from PTX: %w", ptxErr))
	}
	return m, nil
}

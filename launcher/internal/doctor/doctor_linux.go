package doctor

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/gorun/gorun/internal/diag/finding"
	"github.com/gorun/gorun/internal/topology"
)

// host is what the checks read, so that tests can stand in for it.
type host struct {
	root   fs.FS
	getenv func(string) string
}

func (h host) read(name string) string { return topology.Read(h.root, name) }

func (h host) has(pattern string) bool {
	found, _ := fs.Glob(h.root, pattern) // the patterns are well formed
	return len(found) > 0
}

func found(grade finding.Grade, advice, format string, args ...any) []finding.Finding {
	return []finding.Finding{{Grade: grade, Text: fmt.Sprintf(format, args...), Advice: advice}}
}

// Run writes the findings as it makes them.
func Run(out io.Writer) error {
	h := host{os.DirFS("/"), os.Getenv}
	p := new(prober)
	defer p.close()
	for _, check := range []struct {
		name string
		run  func() []finding.Finding
	}{
		{"cores", h.cores},
		{"shared memory", h.sharedMemory},
		{"single copy", h.singleCopy},
		{"descriptors", descriptors},
		{"interfaces", h.interfaces},
		{"verbs", func() []finding.Finding { return h.verbs(p.run) }},
		{"locked memory", h.lockedMemory},
		{"GPUs", func() []finding.Finding { return h.gpus(p.run) }},
	} {
		name := check.name
		for _, f := range check.run() {
			text := fmt.Sprintf("%-14s %-5s %s\n", name, f.Grade, wrap(f.Text))
			if name = ""; f.Advice != "" {
				text += margin + wrap(f.Advice) + "\n"
			}
			if _, err := io.WriteString(out, text); err != nil {
				return err
			}
		}
	}
	return nil
}

const (
	margin = "                     "
	width  = 100
)

// wrap breaks text that starts at the margin.
func wrap(text string) string {
	var lines []string
	for _, word := range strings.Fields(text) {
		if n := len(lines) - 1; n >= 0 && len(margin)+len(lines[n])+len(word) < width {
			lines[n] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n"+margin)
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// machine is what a reader needs to know of the host.
type machine struct {
	Model           string
	CPUs            int // hardware threads that the benchmark may use
	Cores           int
	Kernel          string
	Go              string
	HugePages       string // the kernel's policy for private memory
	SharedHugePages string
}

func describeMachine() machine {
	const hugePages = "/sys/kernel/mm/transparent_hugepage/"
	m := machine{
		Model:           extract("/proc/cpuinfo", `model name\s*: (.*)`),
		CPUs:            runtime.NumCPU(),
		Kernel:          extract("/proc/sys/kernel/osrelease", `(\d+\.\d+)`),
		Go:              runtime.Version() + " " + runtime.GOARCH,
		HugePages:       extract(hugePages+"enabled", `\[(.*)\]`),
		SharedHugePages: extract(hugePages+"shmem_enabled", `\[(.*)\]`),
	}
	m.Cores = max(m.CPUs/threadsPerCore(), 1)
	return m
}

func threadsPerCore() int {
	files, _ := filepath.Glob("/sys/devices/system/cpu/cpu*/topology/thread_siblings_list") // the pattern is valid
	cores := map[string]bool{}
	for _, file := range files {
		cores[extract(file, `(.*)`)] = true
	}
	if len(cores) == 0 || cores[unknown] {
		return 1
	}
	return len(files) / len(cores)
}

const unknown = "unknown"

// extract returns the pattern's group at its first match in a file.
func extract(file, pattern string) string {
	text, err := os.ReadFile(file)
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if err != nil || match == nil {
		return unknown
	}
	return strings.TrimSpace(string(match[1]))
}

func (m machine) String() string {
	return fmt.Sprintf("%s, %d CPUs on %d cores, Linux %s, %s", m.Model, m.CPUs, m.Cores, m.Kernel, m.Go)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/bench/internal/loop"
	host "github.com/gorun/gorun/internal/machine"
)

// The implementations.
const (
	gorun   = "gorun"
	openMPI = "openmpi"
	mpich   = "mpich"

	// bare is gorun's worker and launcher, with loops that use no library.
	bare = "bare"
)

// Above this size Open MPI makes the same single copy over UCX as over ob1.
const ucxUpToBytes = mib

// contestant is an implementation with its settings.
type contestant struct {
	Name    string
	Base    string // the implementation
	Version string
	UCX     bool     `json:",omitzero"` // Open MPI over UCX, and not ob1
	Extra   []string `json:",omitzero"` // variables, which override the usual settings

	launcher, worker string
}

func (c *contestant) peer() bool { return c.Base != gorun && c.Base != bare }

// counterpart is the row that c runs to be compared with r, if there is one.
func (c *contestant) counterpart(r row) (row, bool) {
	if r.Metric == loop.Duel {
		return r, c.Base == bare
	}
	if c.Base == bare {
		wanted := r.Metric == loop.Bare || r.Metric == loop.Time && r.target() != 0 && r.Group != "rate"
		r.Metric = loop.Bare
		return r, wanted
	}
	if !c.peer() {
		return r, true
	}
	r.Alloc = false
	if c.UCX {
		return r, r.Metric == loop.Time && r.Bytes <= ucxUpToBytes &&
			!slices.Contains([]string{groupCopy, groupCrowded, groupStart, "overlap"}, r.Group)
	}
	return r, !r.Metric.GoOnly()
}

func enlist(ctx context.Context, o *options) ([]*contestant, error) {
	var all []*contestant
	for _, base := range o.contestants {
		all = append(all, newContestant(o, base, base))
		if base == openMPI {
			ucx := newContestant(o, "openmpi-ucx", base)
			ucx.UCX = true
			all = append(all, ucx)
		}
	}
	for _, text := range o.with {
		c, err := parseContestant(o, text)
		if err != nil {
			return nil, fmt.Errorf("-with %q: %w", text, err)
		}
		if slices.ContainsFunc(all, func(other *contestant) bool { return other.Name == c.Name }) {
			return nil, fmt.Errorf("-with %q: there is a contestant named %s already", text, c.Name)
		}
		all = append(all, c)
	}
	if len(all) == 0 {
		return nil, errors.New("there is no contestant")
	}
	for _, c := range all {
		if err := c.check(ctx); err != nil {
			return nil, fmt.Errorf("%s cannot run: %w; run `make bench-build`, give -bin and -peers, or leave it out of -contestants", c.Name, err)
		}
	}
	return all, nil
}

func newContestant(o *options, name, base string) *contestant {
	c := &contestant{Name: name, Base: base, launcher: filepath.Join(o.bin, "gorun"), worker: filepath.Join(o.bin, "worker")}
	if c.peer() {
		c.launcher, c.worker = filepath.Join(o.peers, base, "bin", "mpirun"), filepath.Join(o.bin, "twin-"+base)
	}
	if base == openMPI && host.Processor() == host.Skylake {
		// Up to AVX2, as gorun: AVX-512 lowers the clock, also for the calls after a reduction.
		c.Extra = []string{"OMPI_MCA_op_avx_support=0x3f"}
	}
	return c
}

func parseContestant(o *options, text string) (*contestant, error) {
	fields := strings.Fields(text)
	if len(fields) < 2 || !slices.Contains([]string{gorun, openMPI, mpich}, fields[1]) {
		return nil, errors.New("want a name and then gorun, openmpi or mpich")
	}
	c := newContestant(o, fields[0], fields[1])
	for _, field := range fields[2:] {
		switch name, value, ok := strings.Cut(field, "="); {
		case !ok || name == "":
			return nil, fmt.Errorf("%q is not NAME=VALUE", field)
		case name == "worker":
			c.worker = value
		case name == "launcher":
			c.launcher = value
		default:
			c.Extra = append(c.Extra, field)
		}
	}
	return c, nil
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+\S*`)

// check finds c's programs and its version.
func (c *contestant) check(ctx context.Context) error {
	for _, program := range []*string{&c.launcher, &c.worker} {
		var err error
		if *program, err = filepath.Abs(*program); err != nil {
			return err
		}
		if _, err := os.Stat(*program); err != nil {
			return err
		}
	}
	out, err := exec.CommandContext(ctx, c.launcher, "--version").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s --version: %w: %s", c.launcher, err, out)
	}
	if c.peer() {
		c.Version = string(versionNumber.Find(out))
	} else {
		c.Version = strings.TrimSpace(strings.TrimPrefix(string(out), "gorun"))
	}
	return nil
}

// setting is the circumstances of a job, which decide how best to run it.
type setting struct {
	tcp     bool
	crowded bool // more ranks than CPUs
	threads bool // more ranks than cores, so ranks are bound to hardware threads
}

// With these, glibc keeps the peers' large temporary buffers, and does not have
// the kernel clear fresh pages in every call.
var keepFreedMemory = []string{"MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4000000000"}

// tuning is the launcher flags and the variables with which c does best.
func (c *contestant) tuning(s setting) (flags, env []string) {
	switch c.Base {
	case openMPI:
		flags, env = tuneOpenMPI(s, c.UCX)
	case mpich:
		flags, env = tuneMPICH(s)
	default:
		if s.tcp {
			env = []string{"GORUN_TRANSPORTS=tcp"}
		}
		return nil, append(env, c.Extra...)
	}
	return flags, slices.Concat(env, keepFreedMemory, c.Extra)
}

func tuneOpenMPI(s setting, ucx bool) (flags, env []string) {
	// Naming the components also spares start-up the search for network cards.
	switch {
	case ucx:
		env = []string{"OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any", "OMPI_MCA_btl=self"}
		if s.tcp {
			env = append(env, "UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo")
		} else {
			env = append(env, "UCX_TLS=self,sm")
		}
	case s.tcp:
		env = []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"}
	default:
		env = []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,sm", "OMPI_MCA_smsc=cma"}
	}
	env = append(env, "OMPI_MCA_accelerator=null") // or every buffer is tested for being on a GPU
	switch {
	case s.crowded:
		flags = []string{"--map-by", "hwthread:hwtcpus:oversubscribe", "--bind-to", "hwthread:overload-allowed"}
		env = append(env, "OMPI_MCA_mpi_yield_when_idle=1")
	case s.threads:
		flags = []string{"--map-by", "hwthread:hwtcpus", "--bind-to", "hwthread"}
	default:
		flags = []string{"--map-by", "core", "--bind-to", "core"}
	}
	return append(flags, "--allow-run-as-root"), env
}

func tuneMPICH(s setting) (flags, env []string) {
	env = []string{"MPIR_CVAR_CH4_CMA_ENABLE=1", "UCX_TLS=self,sm"}
	if s.tcp { // libfabric moves large messages over TCP several times as fast as UCX
		env = []string{"MPIR_CVAR_NOLOCAL=1", "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"}
	}
	switch {
	case s.crowded:
		// Its shared-memory collectives spin without yielding, so they are switched off.
		return nil, append(env, "MPIR_CVAR_CH4_PROGRESS_THROTTLE=1", "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=1",
			"MPIR_CVAR_DEVICE_COLLECTIVES=none")
	case s.threads:
		return []string{"-bind-to", "hwthread"}, env
	}
	return []string{"-bind-to", "core"}, env
}

func (m machine) settingFor(l *launch) setting {
	return setting{tcp: l.group == groupTCP, crowded: l.ranks > m.CPUs, threads: l.ranks > m.Cores}
}

// command is the job that runs rows through c.
func (c *contestant) command(ctx context.Context, s setting, ranks int, rows []row) *exec.Cmd {
	flags, env := c.tuning(s)
	args := append(flags, "-n", strconv.Itoa(ranks), c.worker)
	for _, r := range rows {
		if r.Group != groupStart {
			args = append(args, r.String())
		} else if c.Base == bare {
			args = append(args, loop.Unjoined)
		}
	}
	cmd := exec.CommandContext(ctx, c.launcher, args...)
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

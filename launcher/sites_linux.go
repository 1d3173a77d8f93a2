package launcher

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/agent"
	"github.com/gorun/gorun/launcher/internal/proc"
	"github.com/gorun/gorun/launcher/internal/program"
	"github.com/gorun/gorun/launcher/internal/remote"
)

// startSites starts an agent on each site. path is the program here, if it is.
func (j *job) startSites(reaper *proc.Reaper, start control.Start, path string) error {
	// The remote ones go first, so that no ssh inherits the local ranks' door.
	if slices.ContainsFunc(j.plan.sites, func(s *site) bool { return !isLocal(s) }) {
		if err := j.startRemote(reaper, start, path); err != nil {
			return err
		}
	}
	i := slices.IndexFunc(j.plan.sites, isLocal)
	if i < 0 {
		return nil
	}
	s := j.plan.sites[i]
	config := agent.Config{Reaper: reaper, Path: path, Emit: j.emitter(s)}
	if s.ranks[0] == 0 {
		var err error
		if config.Stdin, err = localStdin(); err != nil {
			return err
		}
	}
	start.Ranks, start.Placement = s.ranks, s.name
	local, err := agent.Start(&start, config)
	if err != nil {
		return err
	}
	s.agent = local
	j.live++
	return nil
}

func (j *job) startRemote(reaper *proc.Reaper, start control.Start, path string) error {
	dialer, err := remote.NewDialer(reaper, path)
	if err != nil {
		return err
	}
	start.Dir, _ = os.Getwd() // without one, ranks start at home
	if path != "" {
		// What was found on PATH here is looked for on PATH there.
		onPath := !strings.Contains(start.Program.Path, "/") && start.Program.Name == start.Program.Path
		if _, err := os.Stat(start.Program.Path); err == nil || !onPath {
			start.Program.Path = path
		}
		digest, err := program.Digest(path)
		if start.Program.Copyable = err == nil; !program.IsSystem(path) {
			start.Program.Digest = digest
		}
	}
	for _, s := range j.plan.sites {
		if isLocal(s) {
			continue
		}
		start.Ranks, start.Placement = s.ranks, s.name
		link, err := dialer.Dial(s.command, start, foreground{}, j.emitter(s))
		if err != nil {
			return err
		}
		if s.agent = link; j.request.Trace != "" {
			readClock(link)
		}
		j.live++
	}
	return nil
}

// emitter returns the function that takes a site's messages. Output and batches go
// round the event loop, which therefore runs on while stdout or a file is blocked.
func (j *job) emitter(s *site) func(*control.Message) {
	return func(m *control.Message) {
		switch {
		case m.Rank < 0 || m.Rank >= len(j.ranks):
		case m.Output != nil:
			j.output.Rank(m.Rank, m.Output.Stderr, m.Output.Data)
		case m.Batch != nil && j.collector != nil:
			j.collector.Add(m.Rank, m.Batch)
		case m.Reading != nil && j.collector != nil:
			time.AfterFunc(j.collector.Read(&s.clock, *m.Reading), func() { j.events <- event{s, m} })
		default:
			j.events <- event{s, m}
		}
	}
}

// localStdin returns a descriptor for rank 0 to read. That is gorun's own stdin,
// unless that is its terminal, which only gorun's process group may read.
func localStdin() (int, error) {
	if _, err := unix.IoctlGetInt(0, unix.TIOCGPGRP); err != nil {
		return unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 3)
	}
	pipe, childs, err := proc.PipeTo()
	if err == nil {
		go func() {
			_, _ = io.Copy(pipe, foreground{}) // rank 0 need not read it all
			_ = pipe.Close()
		}()
	}
	return childs, err
}

// foreground reads stdin. It leaves a terminal alone while gorun is in the
// background, where a read would stop it.
type foreground struct{}

func (foreground) Read(p []byte) (int, error) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		if owner, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP); err != nil || int(owner) == unix.Getpgrp() {
			return os.Stdin.Read(p)
		}
		time.Sleep(backgroundPause)
	}
}

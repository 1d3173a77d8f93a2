package remote

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/agent"
	"github.com/gorun/gorun/launcher/internal/proc"
	"github.com/gorun/gorun/launcher/internal/program"
)

// server is the host's end of a Link.
type server struct {
	outbox   *control.Outbox
	window   *window
	pulse    *pulse
	messages chan *control.Message
	lost     chan error    // the launcher is out of reach, or this process must end
	done     chan struct{} // closed when the agent is
	scratch  string        // the directory for copies, once there is one
	orphaned atomic.Bool
}

// Serve is the agent's process, with the launcher on stdin and stdout. scratch
// is the directory that this executable was copied to, if it was.
func Serve(scratch string) error {
	s := &server{
		outbox: control.NewOutbox(os.Stdout), window: newWindow(), pulse: &pulse{Reader: os.Stdin},
		messages: make(chan *control.Message), lost: make(chan error, 3), done: make(chan struct{}), scratch: scratch,
	}
	defer func() { _ = os.RemoveAll(s.scratch) }() // unless the agent has
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // stdin tells of a lost launcher
	go func() { s.lost <- fmt.Errorf("the agent got a signal (%v)", <-signals) }()
	go s.read()
	s.outbox.Post([]byte(saysReady + "\n"))

	m, err := s.next()
	if err != nil {
		return err
	}
	start := m.Start
	if start == nil || len(start.Ranks) == 0 {
		return errors.New("the launcher's first message starts no rank")
	}
	for _, entry := range start.Env {
		name, value, _ := strings.Cut(entry, "=")
		if name == "PATH" || name == envSilence {
			_ = os.Setenv(name, value) // these are for us too
		}
	}
	silence, _ := duration(envSilence) // the launcher has checked it
	go func() {
		if s.pulse.keep(s.outbox, cmp.Or(silence, defaultSilence), nil) {
			s.lost <- errors.New("the launcher has fallen silent")
		}
	}()

	err = s.serve(start)
	var problem *program.Error
	if errors.As(err, &problem) {
		s.outbox.Send(&control.Message{Notice: &control.Notice{Text: problem.Text, Status: problem.Status}})
	} else if err != nil {
		return err
	}
	_ = os.RemoveAll(s.scratch)
	s.outbox.Send(&control.Message{Done: &control.Mark{}})
	for { // until the launcher hangs up, so that it has read everything
		if _, err := s.next(); err != nil {
			return nil //nolint:nilerr // the expected end
		}
	}
}

func (s *server) read() {
	in := control.NewReader(s.pulse, control.MaxFrame)
	for {
		m, err := in.Read()
		if err != nil {
			s.lost <- fmt.Errorf("the agent lost the launcher: %w", err)
			return
		}
		if m.Signal != nil {
			s.pulse.paused.Store(m.Signal.Number == int(syscall.SIGSTOP))
		}
		if m.Credit != nil {
			s.window.give(m.Credit)
		} else if m.Beat == nil {
			s.messages <- m
		}
	}
}

func (s *server) next() (*control.Message, error) {
	select {
	case m := <-s.messages:
		return m, nil
	case err := <-s.lost:
		return nil, err
	}
}

// serve runs the job. A program.Error is for the user, and any other error
// means that the user is out of reach.
func (s *server) serve(start *control.Start) error {
	if start.Dir != "" {
		if err := os.Chdir(start.Dir); err != nil {
			here, _ := os.Getwd()
			s.outbox.Send(&control.Message{Notice: &control.Notice{Text: fmt.Sprintf("ranks start in %s (%v)", here, err)}})
		} else {
			_ = os.Setenv("PWD", start.Dir)
		}
		start.Dir = ""
	}
	path, early, err := s.obtain(start.Program)
	if err != nil {
		return err
	}
	config := agent.Config{Reaper: proc.NewReaper(), Path: path, Scratch: s.scratch, Emit: s.emit}
	input := make(chan []byte, maxChunks)
	if start.Ranks[0] == 0 {
		var pipe *os.File
		if pipe, config.Stdin, err = proc.PipeTo(); err != nil {
			return &program.Error{Text: err.Error(), Status: control.StatusFailed}
		}
		go s.feed(pipe, input)
	}
	a, err := agent.Start(start, config)
	if err != nil {
		return &program.Error{Text: err.Error(), Status: control.StatusFailed}
	}
	s.outbox.Send(&control.Message{Started: &control.Mark{}})
	for _, m := range early {
		a.Send(m)
	}
	for {
		select {
		case <-s.done:
			return nil
		case m := <-s.messages:
			if m.Stdin != nil {
				input <- m.Stdin.Data
			} else {
				a.Send(m)
			}
		case err := <-s.lost:
			s.orphaned.Store(true)
			s.window.give(&control.Credit{Bytes: 1 << 30}) // frees those that wait
			a.Send(&control.Message{Stop: &control.Stop{Now: true}})
			select {
			case <-s.done:
			case <-time.After(farewell): // the guard does the rest
			}
			return err
		}
	}
}

func (s *server) emit(m *control.Message) {
	switch {
	case m.Done != nil:
		close(s.done)
	case s.orphaned.Load(): // the ranks did not fail: we killed them
	case m.Output != nil:
		s.window.take(m.Output.Data)
		s.outbox.Send(m)
	default:
		s.outbox.Send(m)
	}
}

// feed writes rank 0's stdin. Once that is closed it gives no more credit, and
// the launcher stops reading.
func (s *server) feed(pipe *os.File, input <-chan []byte) {
	defer func() { _ = pipe.Close() }()
	for data := range input {
		if _, err := pipe.Write(data); err != nil || len(data) == 0 {
			return
		}
		s.outbox.Send(creditFor(data))
	}
}

// obtain returns the path of the program on this host, having it copied if need
// be, and the messages for the agent that came meanwhile.
func (s *server) obtain(p control.Program) (path string, early []*control.Message, err error) {
	path, problem := program.Find(p.Path, os.Getenv("PATH"))
	if problem == nil {
		if p.Digest == "" {
			return path, nil, nil
		}
		if digest, _ := program.Digest(path); digest == p.Digest {
			return path, nil, nil
		}
	} else if !p.Copyable {
		return "", nil, problem
	}
	failed := func(err error) (string, []*control.Message, error) {
		return "", nil, &program.Error{Text: fmt.Sprintf("cannot copy %s there: %v", p.Name, err), Status: control.StatusCannotRun}
	}
	file, err := s.create(filepath.Base(p.Path))
	if err != nil {
		return failed(err)
	}
	defer func() { _ = file.Close() }()
	s.outbox.Send(&control.Message{Lacking: &control.Mark{}})
	for {
		m, err := s.next()
		switch {
		case err != nil:
			return "", nil, err
		case ending(m) != 0:
			return "", nil, &program.Error{Text: "interrupted while copying " + p.Name, Status: control.StatusSignal + int(ending(m))}
		case m.Binary == nil:
			early = append(early, m)
		case len(m.Binary.Data) == 0:
			if err := file.Close(); err != nil {
				return failed(err)
			}
			return file.Name(), early, nil
		default:
			if _, err := file.Write(m.Binary.Data); err != nil {
				return failed(err)
			}
			s.outbox.Send(creditFor(m.Binary.Data))
		}
	}
}

// create makes an executable file in the scratch directory, and that too if the
// script has not.
func (s *server) create(name string) (file *os.File, err error) {
	const noExec = 0x8 // ST_NOEXEC
	for _, parent := range []string{os.TempDir(), "/tmp", "/var/tmp", os.Getenv("HOME")} {
		var fs syscall.Statfs_t
		if s.scratch == "" && syscall.Statfs(parent, &fs) == nil && fs.Flags&noExec == 0 {
			s.scratch, err = os.MkdirTemp(parent, "gorun.")
		}
	}
	if s.scratch == "" {
		return nil, cmp.Or(err, errors.New("no temporary directory allows programs: set TMPDIR there"))
	}
	dir := filepath.Join(s.scratch, "program") // its name may be gorun too
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
}

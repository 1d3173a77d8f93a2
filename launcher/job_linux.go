package launcher

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/output"
)

const (
	// inquiryLimit is how long the job waits for the status of a rank that may
	// have caused a failure. With the agents' grace it is under a second.
	inquiryLimit = 300 * time.Millisecond
	// abandonAfter is how long a job that was told to end waits for a silent host
	// or a blocked stdout.
	abandonAfter = 3 * time.Second
	// remindAfter is how long after Ctrl-C a user starts to wonder.
	remindAfter = 5 * time.Second
	// echoWindow makes one of two signals that come together: timeout(1) signals
	// its child and then its group. Nobody presses a key twice so fast.
	echoWindow = 20 * time.Millisecond
	// backgroundPause is how often gorun looks whether it has got the terminal
	// back, since a shell's fg sends a running job no signal.
	backgroundPause = 200 * time.Millisecond
	// eventBacklog lets events gather, so that departures are told in batches.
	eventBacklog = 1024
)

// event is a message from a site.
type event struct {
	site *site
	*control.Message
}

// job is the launcher's event loop. Only run's goroutine touches its state, and
// that never waits for a rank, a host or a file.
type job struct {
	request control.Job
	plan    *plan
	output  *output.Merger
	words   *control.Outbox // gorun's lines on stderr

	events      chan event
	signals     chan os.Signal
	writeErrors chan error
	abandon     <-chan time.Time
	reminder    <-chan time.Time

	ranks []rankState
	live  int // sites that are not done
	meeting
	verdict
	watch
	recording
	interrupted time.Time // when the first signal to end came
}

func newJob(request control.Job, plan *plan, signals chan os.Signal) *job {
	j := &job{
		request: request, plan: plan, signals: signals,
		events:      make(chan event, eventBacklog),
		writeErrors: make(chan error, 2),
		ranks:       make([]rankState, len(plan.siteOf)),
	}
	j.output = output.New(os.Stdout, os.Stderr, output.Options{
		Ranks: len(j.ranks), Tag: request.TagOutput, OnError: func(err error) { j.writeErrors <- err },
	})
	j.words = control.NewOutbox(j.output)
	// With SIGPIPE caught, a write to a closed stdout returns its error.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGUSR1, syscall.SIGUSR2)
	return j
}

// run returns the job's status when nothing of it is left.
func (j *job) run() int {
	var timeout <-chan time.Time
	if j.request.Timeout > 0 {
		timeout = time.After(j.request.Timeout)
	}
	j.startWatching()
	abandoned := false
	for j.live > 0 && !abandoned {
		select {
		case e := <-j.events:
			j.handle(e)
			for range len(j.events) {
				j.handle(<-j.events)
			}
			j.tellDepartures()
		case <-j.look:
			j.lookForStall()
		case <-j.surveyEnds:
			j.endSurvey()
		case <-j.fetch:
			j.fetchBatches()
		case <-j.lastFetchEnds:
			j.endLastFetch()
		case <-j.inquiryEnds:
			j.conclude()
		case s := <-j.signals:
			j.signalled(s)
		case err := <-j.writeErrors:
			j.cannotWrite(err)
		case <-j.reminder:
			j.say("waiting for the ranks to end; a second signal kills them")
		case <-timeout:
			j.timedOut()
		case <-j.abandon:
			abandoned = true
		}
		j.endSurveyIfComplete()
		if j.lastFetchEnds != nil && len(j.lacking) == 0 {
			j.endLastFetch()
		}
	}
	j.conclude()
	if abandoned {
		j.abandon = time.After(inquiryLimit) // stderr may still work
	} else {
		j.await(j.output.Flush)
	}
	for len(j.writeErrors) > 0 {
		j.cannotWrite(<-j.writeErrors)
	}
	j.closeRecord()
	for _, line := range j.lastWords {
		j.say(line)
	}
	j.await(j.words.Flush)
	return j.status
}

// await runs write, but does not wait for it once the user has lost patience.
func (j *job) await(write func()) {
	done := make(chan struct{})
	go func() {
		write()
		close(done)
	}()
	for {
		select {
		case <-done:
			return
		case s := <-j.signals:
			j.signalled(s)
		case <-j.abandon:
			j.abandon = time.After(inquiryLimit)
			return
		}
	}
}

func (j *job) handle(e event) {
	switch {
	case e.Card != nil:
		j.collect(e.Rank, e.Card)
	case e.Bye != nil:
		j.ranks[e.Rank].closed = true
		j.depart(e.Rank)
	case e.Lost != nil:
		j.depart(e.Rank)
	case e.Failure != nil:
		j.reported(e.Rank, e.Failure)
	case e.Ended != nil:
		j.depart(e.Rank)
		j.ended(e.Rank, e.Ended)
	case e.Dying != nil:
		j.counted(e.site, e.Dying)
	case e.Answer != nil:
		j.answered(e.Rank, e.Answer)
	case e.Mute != nil:
		j.muted(e.Mute)
	case e.Joined != nil:
		j.ranks[e.Rank].joined = true
	case e.Reading != nil && e.site.agent != nil:
		readClock(e.site.agent)
	case e.Notice != nil:
		text := e.Notice.Text
		if !isLocal(e.site) {
			text = e.site.name + ": " + text
		}
		if e.Notice.Status == 0 {
			j.say(text)
		} else {
			j.giveUp(e.Notice.Status, text)
		}
	case e.Done != nil && e.site.agent != nil:
		e.site.agent = nil
		j.live--
		j.counted(e.site, new(control.Dying))
	}
}

func (j *job) broadcast(m *control.Message) {
	for _, s := range j.plan.sites {
		s.send(m)
	}
}

func (s *site) send(m *control.Message) {
	if s.agent != nil {
		s.agent.Send(m)
	}
}

func (j *job) say(line string) { j.words.Post([]byte("gorun: " + line + "\n")) }

func (j *job) startAbandoning() {
	if j.abandon == nil {
		j.abandon = time.After(abandonAfter)
	}
}

func (j *job) timedOut() {
	if j.conclude(); j.stopping {
		j.expire()
	} else {
		j.startSurvey(expired)
	}
}

// expire ends a job whose time is up, after its report.
func (j *job) expire() {
	j.conclude()
	if !j.stopping {
		j.decided, j.blamed = false, nil // also after a failure under --keep-going
		j.giveUp(control.StatusTimeout, fmt.Sprintf("the job was ended by --timeout %v", j.request.Timeout))
	}
	j.startAbandoning()
}

func (j *job) cannotWrite(err error) {
	if errors.Is(err, syscall.EPIPE) {
		j.giveUp(control.StatusSignal+int(syscall.SIGPIPE), "") // as any filter ends before head
	} else {
		j.giveUp(control.StatusFailed, "the ranks' output is lost: "+err.Error())
	}
}

func (j *job) signalled(s os.Signal) {
	number, _ := s.(syscall.Signal)
	pass := func(number syscall.Signal) {
		j.broadcast(&control.Message{Signal: &control.Signal{Number: int(number)}})
	}
	switch {
	case number == syscall.SIGTSTP:
		pass(syscall.SIGSTOP)
		for _, s := range j.plan.sites {
			if link, ok := s.agent.(interface{ Flush() }); ok {
				link.Flush()
			}
		}
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // one's own process can always be signalled
	case number == syscall.SIGCONT:
		j.Moved(time.Now()) // a job that was suspended has not stalled
		pass(number)
	case number == syscall.SIGUSR1:
		j.startSurvey(requested)
	case number == syscall.SIGUSR2:
		pass(number)
	case j.interrupted.IsZero() && !j.stopping && j.live > 0:
		j.interrupted, j.interrupt = time.Now(), number
		j.reminder = time.After(remindAfter)
		pass(number)
		if j.endedRanks == len(j.ranks) {
			j.startAbandoning()
		}
	case time.Since(j.interrupted) > echoWindow:
		j.giveUp(control.StatusSignal+int(number), "the ranks were killed after a second signal")
		j.broadcast(&control.Message{Stop: &control.Stop{Now: true}})
		j.startAbandoning()
	}
}

package launcher

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/control"
)

// The first failure that gorun hears of need not be the first that happened. A
// rank can see its peer die, and fail for that, before the kernel tells the
// peer's parent, or a wrapper passes on the status. So the first failure opens
// an inquiry: each host says which ranks are already dying, and gorun waits
// briefly for their status before it chooses. Until then it kills nobody and a
// rank that reported a failure is not answered, so no new suspects are made.
// A suspect that takes longer, as one with much memory to free does, can still
// take the blame while the others are being stopped.

// rankState is what the launcher knows of a rank.
type rankState struct {
	order      int  // of the first sign of its leaving, from 1
	joined     bool // known only while recording
	departed   bool
	closed     bool // it left in good order
	suspect    bool
	dying      bool // at the census, so no signal of ours can have changed its status
	failure    *control.Failure
	ended      *control.Ended
	lost       bool  // with its host, so that ended is made up
	fenced     bool  // gorun has killed it for a cut link
	shrunkPast []int // ascending
}

// verdict is how the job ends.
type verdict struct {
	status     int
	decided    bool           // status is final, but for an Abort or a timeout
	blamed     *rankState     // whose status that is, if a slow suspect may yet replace it
	stopping   bool           // ranks are being killed, so their ends say nothing
	interrupt  syscall.Signal // that the user or a scheduler sent, if any
	final      bool           // starting the job again would not help
	lastWords  []string       // printed after all output, where they are seen
	signs      int
	endedRanks int

	// While an inquiry is open:
	inquiryEnds <-chan time.Time
	failed      []int // in the order heard
	uncounted   map[*site]bool
}

func (v *verdict) sequence(r *rankState) {
	if r.order == 0 {
		v.signs++
		r.order = v.signs
	}
}

// status returns what gorun exits with if this rank failed first.
func (r *rankState) status() int {
	switch {
	case r.failure != nil && r.failure.Code == r.failure.Code&0xff:
		return r.failure.Code
	case r.failure != nil:
		return cmp.Or(r.failure.Code&0xff, control.StatusFailed) // as exit cuts it, but never to success
	case r.ended.Signal != 0:
		return control.StatusSignal + r.ended.Signal
	default:
		return r.ended.Code
	}
}

// innocence is least for the failure that is least likely to follow from
// another: a rank that loses a peer reports that, or exits, but gets no signal.
func (r *rankState) innocence() int {
	switch {
	case !r.suspect:
		return 3
	case r.failure != nil:
		return 2
	case r.ended.Signal == 0:
		return 1
	default:
		return 0
	}
}

// compareBlame puts first the failure that more likely caused the other.
func compareBlame(a, b *rankState) int {
	if a.closed && b.closed {
		return 0 // the order in which they closed says nothing
	}
	return cmp.Or(a.innocence()-b.innocence(), a.order-b.order)
}

// crashing reports whether r is a suspect that is ending by itself.
func (r *rankState) crashing() bool { return r.suspect && !r.closed }

func (j *job) describe(rank int) string {
	r, who := &j.ranks[rank], j.plan.rank(rank)
	if r.failure != nil {
		cause := strings.TrimPrefix(strings.TrimRight(r.failure.Cause, "\n"), fmt.Sprintf("rank %d: ", rank))
		if r.failure.Abort {
			return strings.TrimSuffix(fmt.Sprintf("%s aborted the job with status %d: %s", who, r.failure.Code, cause), ": ")
		}
		return fmt.Sprintf("%s failed: %s", who, cause)
	}
	signal := syscall.Signal(r.ended.Signal)
	if signal == 0 {
		return fmt.Sprintf("%s exited with status %d", who, r.ended.Code)
	}
	text := fmt.Sprintf("%s was killed by signal %d (%s)", who, signal, strings.TrimPrefix(unix.SignalName(signal)+", "+signal.String(), ", "))
	if signal == syscall.SIGKILL && !r.fenced {
		text += ", which is also what the kernel sends when memory runs out"
	}
	return text
}

// reported takes a rank's own account of its failure.
func (j *job) reported(rank int, failure *control.Failure) {
	r := &j.ranks[rank]
	r.failure = failure
	j.sequence(r)
	j.fail(rank)
}

func (j *job) ended(rank int, ended *control.Ended) {
	r := &j.ranks[rank]
	r.ended = ended
	if j.endedRanks++; j.endedRanks == len(j.ranks) && j.interrupt != 0 {
		j.startAbandoning(0)
	}
	if r.failure == nil && r.status() != 0 {
		j.fail(rank)
	}
	j.concludeIfClear()
}

func (j *job) fail(rank int) {
	if j.decided {
		j.reconsider(rank)
		j.followUp(rank)
		return
	}
	if j.inquiryEnds == nil {
		j.inquire(&j.ranks[rank])
	}
	j.failed = append(j.failed, rank)
	if j.uncounted[j.plan.siteOf[rank]] {
		j.ranks[rank].suspect = true
	}
	j.concludeIfClear()
}

// reconsider blames a suspect whose status came after the inquiry, unless that
// may be from our own SIGKILL.
func (j *job) reconsider(rank int) {
	r := &j.ranks[rank]
	if j.blamed == nil || !r.crashing() || r.failure != nil || compareBlame(r, j.blamed) >= 0 ||
		j.stopping && !r.dying && r.ended.Signal == int(syscall.SIGKILL) {
		return
	}
	j.status, j.blamed = r.status(), r
	if j.stopping {
		j.lastWords[0] = j.describe(rank)
	}
}

func (j *job) inquire(first *rankState) {
	j.inquiryEnds = time.After(inquiryLimit)
	for i := range j.ranks {
		// A rank that has closed may yet exit with an error, and closing was what
		// made the others fail. That cannot be so of one that has closed too.
		r := &j.ranks[i]
		r.suspect = r == first || r.departed && (!r.closed || !first.closed)
	}
	j.uncounted = make(map[*site]bool)
	for _, s := range j.plan.sites {
		if s.agent != nil && !s.lost {
			j.uncounted[s] = true
		}
	}
	j.broadcast(&control.Message{Census: &control.Mark{}})
}

// counted takes a site's answer to the census.
func (j *job) counted(s *site, dying *control.Dying) {
	if !j.uncounted[s] {
		return
	}
	delete(j.uncounted, s)
	for _, rank := range s.ranks {
		r := &j.ranks[rank]
		r.dying = slices.Contains(dying.Ranks, rank)
		if (r.dying || slices.Contains(dying.Wrapped, rank)) && (!r.closed || !j.ranks[j.failed[0]].closed) {
			r.suspect = true
		}
	}
	j.concludeIfClear()
}

func (j *job) concludeIfClear() {
	if j.inquiryEnds != nil && len(j.uncounted) == 0 && !slices.ContainsFunc(j.ranks, func(r rankState) bool {
		return r.suspect && r.ended == nil && r.failure == nil
	}) {
		j.conclude()
	}
}

// conclude ends the inquiry, if one is open.
func (j *job) conclude() {
	if j.inquiryEnds == nil {
		return
	}
	failed := j.failed
	j.inquiryEnds, j.failed, j.uncounted = nil, nil, nil
	slices.SortStableFunc(failed, func(a, b int) int { return compareBlame(&j.ranks[a], &j.ranks[b]) })
	first := failed[0]
	j.status, j.decided, j.blamed = j.ranks[first].status(), true, &j.ranks[first]
	// After Ctrl-C each rank gets the time that it needs to end by itself.
	if !j.request.KeepGoing && j.interrupt == 0 || j.ranks[first].aborted() {
		j.lastWords = append(j.lastWords, j.describe(first))
		j.stop()
	} else {
		j.say(j.describe(first))
	}
	j.release(first)
	for _, rank := range failed[1:] {
		j.followUp(rank)
	}
}

func (r *rankState) aborted() bool { return r.failure != nil && r.failure.Abort }

// followUp handles a failure that is not the first.
func (j *job) followUp(rank int) {
	switch r := &j.ranks[rank]; {
	case j.stopping:
	case r.aborted():
		j.status, j.blamed = r.status(), nil
		j.lastWords = append(j.lastWords, j.describe(rank))
		j.stop()
	case j.interrupt == 0:
		j.say(j.describe(rank))
	}
	j.release(rank)
}

// release lets a rank that reported a failure exit.
func (j *job) release(rank int) {
	if j.ranks[rank].failure != nil {
		j.plan.siteOf[rank].send(&control.Message{To: []int{rank}, Heard: &control.Mark{}})
	}
}

// giveUp ends the job as endFor does, and rules out a --restart.
func (j *job) giveUp(status int, why string) {
	j.final = true
	j.endFor(status, why)
}

// endFor ends the job for a reason that is no rank's failure.
func (j *job) endFor(status int, why string) {
	j.conclude()
	if j.stopping {
		return
	}
	if !j.decided {
		j.status, j.decided = status, true
	}
	j.blamed = nil
	if why != "" {
		j.lastWords = append(j.lastWords, why)
	}
	j.stop()
}

func (j *job) stop() {
	j.stopping = true
	if j.fetchLast() {
		return
	}
	stop := &control.Stop{Grace: j.request.Grace, Cause: "gorun is ending the job"}
	if len(j.lastWords) > 0 {
		line, _, _ := strings.Cut(j.lastWords[0], "\n")
		stop.Cause += fmt.Sprintf(": %.500s", line)
	}
	for rank, r := range j.ranks {
		if r.failure != nil || r.crashing() && r.ended == nil {
			stop.Spare = append(stop.Spare, rank)
		}
	}
	j.broadcast(&control.Message{Stop: stop})
}

package comm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gorun/gorun/internal/agree"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
)

// longestVerdict is the most of an error's text that Agree passes on.
const longestVerdict = 64 << 10

// Agree gives all survivors one verdict (MPI_Comm_agree): nil if every rank of c took part and passed nil.
// Otherwise it is a [*RankError] for the lowest rank that is dead, with [ErrRankGone], or else for the
// lowest that passed an error, with that error's text. A rank counts as dead if it closed c or left
// before taking part, or if any participant knew it dead on entry.
//
// Every living rank calls Agree and [Comm.Shrink] in the same order. They count apart from other
// collectives, work on a revoked communicator, and survive any deaths before or during the call. Every
// rank that gets an outcome gets the same, even one that then leaves or dies. If ctx ends, its error is
// no outcome, and the others count this rank as having left c.
func Agree(ctx context.Context, c *Comm, err error) error {
	_, err = c.agree(ctx, collective.Agree, err)
	return err
}

// Shrink gives all survivors one new communicator, of those that took part, in their old order
// (MPI_Comm_shrink). [Comm.WorldRank] tells who they are. It may hold a rank that died during the call:
// the next call says so, and Shrink can be repeated. c stays open. The rules of [Agree] apply.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	made, err := c.agree(ctx, collective.Shrink, nil)
	if err != nil {
		return nil, err
	}
	return c.child(made), nil
}

// agreements is where a communicator's Agree and Shrink take place. It is made for the first.
type agreements struct {
	*engine.Agreements
	twin *Comm // runs the barriers
}

type agreeing struct {
	sync.Mutex
	*agreements
	gaveUp bool
}

var errGaveUp = fault.Invalid("this rank has left an earlier Agree or Shrink without an outcome, so the others count it as gone")

func (c *Comm) agreements() (*agreements, error) {
	if !c.valid() {
		return nil, errNilComm
	}
	c.agreeing.Lock()
	defer c.agreeing.Unlock()
	if c.agreeing.gaveUp {
		return nil, errGaveUp
	}
	if c.agreeing.agreements == nil {
		made, err := c.context.Agreements()
		if err != nil {
			return nil, err
		}
		c.agreeing.agreements = &agreements{made, c.child(made.Twin)}
	}
	return c.agreeing.agreements, nil
}

// leaveAgreements has the other ranks count this one as gone in them.
func (c *Comm) leaveAgreements(gaveUp bool) {
	c.agreeing.Lock()
	a := c.agreeing.agreements
	c.agreeing.gaveUp = gaveUp
	c.agreeing.Unlock()
	if a != nil {
		_ = a.twin.Close() // only the world's can fail
	}
}

// agree is Agree, which passes own, and Shrink, which gets its new context.
func (c *Comm) agree(ctx context.Context, name collective.Name, own error) (made *engine.Context, err error) {
	a, err := c.agreements()
	if err != nil {
		return nil, c.failure(name.String(), err)
	}
	var number uint64
	var verdict error
	invalid := ctx == nil
	err = a.twin.steps(ctx, name, func(ctx context.Context) error {
		number = a.twin.group.Count()
		var child *engine.Context
		if name == collective.Shrink {
			child = a.Twin.Prepare(number)
		}
		outcome, err := a.reach(ctx, name, own, invalid)
		if err == nil {
			verdict = verdictOf(&outcome, name, invalid)
		}
		switch {
		case child == nil:
		case err != nil || verdict != nil:
			child.Close()
		default:
			child.Adopt(c.without(outcome.Gone), c.childName(name.String(), number))
			made = child
		}
		return err
	})
	if err == nil {
		return made, c.failureOf(name, number, verdict)
	}
	if number != 0 { // or else it has not had its turn
		c.leaveAgreements(!errors.Is(err, engine.ErrClosed))
	}
	return nil, err
}

// reach returns the outcome of the agreement whose turn it is. Package agree describes how.
func (a *agreements) reach(ctx context.Context, name collective.Name, own error, invalid bool) (agree.Value, error) {
	number, vote := a.twin.group.Count(), agree.Unanimous()
	vote.Gone = a.Gone()
	passed, err := 0, error(nil)
	if vote.Gone != nil {
		err = fault.Blame(vote.Gone[0], ErrRankGone, "rank %d is gone", vote.Gone[0])
	}
	for err == nil && passed < a.barriers() {
		call := collective.Call{Name: name, Pattern: collective.Barrier}
		if own != nil {
			call.Invalid = errVotedNo
		}
		if err = a.twin.group.Step(ctx, &call); err == nil {
			passed++
		}
	}
	switch {
	case err == nil:
		a.Decide(number)
		return vote, nil
	case errors.Is(err, ErrMismatch) || errors.Is(err, errVotedNo) || errors.Is(err, errNilContext): // all ranks know
	case errors.Is(err, ErrRankGone) || errors.Is(err, ErrRevoked):
		a.Twin.RevokeFrom(number, err) // others may still be waiting at a barrier
	default:
		return vote, err
	}
	if passed == 0 {
		a.describe(&vote, name, own, invalid)
	}
	return a.Settle(ctx, number, vote, passed > 0)
}

var errVotedNo = errors.New("it passed an error")

// barriers returns how many settle an agreement. In shared memory either every rank passes one or none
// does, even if some die, so the first is enough.
func (a *agreements) barriers() int {
	if a.twin.group.SharesMemory() {
		return 1
	}
	return 2
}

// describe puts this rank's call into its vote.
func (a *agreements) describe(vote *agree.Value, name collective.Name, own error, invalid bool) {
	self := a.twin.Rank()
	if name == collective.Shrink {
		vote.Lowest[agree.CalledShrink] = self
	} else {
		vote.Lowest[agree.CalledAgree] = self
	}
	if own != nil {
		vote.Lowest[agree.PassedError], vote.Text = self, fault.Abridge(own.Error(), longestVerdict)
	}
	if invalid {
		vote.Lowest[agree.PassedInvalid] = self
	}
}

// verdictOf returns what an outcome means for a call.
func verdictOf(outcome *agree.Value, name collective.Name, invalid bool) error {
	agreed, shrank := outcome.Lowest[agree.CalledAgree], outcome.Lowest[agree.CalledShrink]
	failed, bad := outcome.Lowest[agree.PassedError], outcome.Lowest[agree.PassedInvalid]
	switch {
	case invalid:
		return errNilContext
	case bad != agree.Nobody:
		return fault.Blame(bad, ErrMismatch, "rank %d passed an invalid argument to %v", bad, name)
	case agreed != agree.Nobody && shrank != agree.Nobody:
		return fault.Blame(max(agreed, shrank), ErrMismatch, "%v: rank %d called Agree, and rank %d Shrink", ErrMismatch, agreed, shrank)
	case name == collective.Shrink:
		return nil
	case len(outcome.Gone) == 1:
		return fault.Blame(outcome.Gone[0], ErrRankGone, "rank %d is gone", outcome.Gone[0])
	case len(outcome.Gone) > 1:
		return fault.Blame(outcome.Gone[0], ErrRankGone, "rank %d is gone, and %d more", outcome.Gone[0], len(outcome.Gone)-1)
	case failed != agree.Nobody:
		return fmt.Errorf("rank %d failed: %w", failed, &RankError{Rank: failed, Err: errors.New(outcome.Text)})
	}
	return nil
}

// without returns the group of c's other ranks, and tells the launcher that the job goes on without these.
func (c *Comm) without(gone []int) *engine.Group {
	if len(gone) == 0 {
		return c.context.Group()
	}
	past := make([]int, len(gone))
	for i, rank := range gone {
		past[i] = c.WorldRank(rank)
	}
	c.job.Shrank(past)
	return c.groupOf(c.ranksWhere(func(rank int) bool {
		_, isGone := slices.BinarySearch(gone, rank)
		return !isGone
	}))
}

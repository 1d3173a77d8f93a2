package shm

import (
	"slices"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/contract"
)

// A poll stops at a place that is claimed and not filled, so the ring of a frame behind
// that place is spent in vain. Whoever fills the place must ring again.
func TestAFrameBehindAnUnfilledPlaceStillWakesItsReceiver(t *testing.T) {
	for _, urgency := range []contract.Urgency{contract.Transfer, contract.Urgent} {
		links := open(t, 3)
		receiver, slow, quick := links[0], links[1], links[2]
		q, quiet := &slow.queues[0], &contract.Header{Urgency: contract.Quiet}
		rung := func() bool { return receiver.own.level.Load() == 0 }

		place, _ := slow.peers[0].claim()
		quick.Send(0, &contract.Header{Urgency: urgency}, &contract.Body{})
		receiver.Arm(urgency)
		if receiver.Poll(new(diary)) {
			t.Fatal("a poll got past a place that is not filled")
		}
		q.fill(place, slow.self, quiet, &contract.Body{})
		if slow.ring(0, slow.peers[0].rail.Urgency(place, quiet.Urgency)); !rung() {
			t.Errorf("a frame of urgency %d can be read, and its receiver sleeps", urgency)
		}

		receiver.Arm(urgency)
		if slow.Send(0, quiet, &contract.Body{}); rung() {
			t.Error("a quiet frame with nothing behind it woke its receiver")
		}
	}
}

func TestASenderWithoutRoomBehindAnUnfilledPlaceStillWakesTheReceiver(t *testing.T) {
	links := open(t, 3)
	receiver, slow, starved := links[0], links[1], links[2]
	q, quiet := &slow.queues[0], &contract.Header{Urgency: contract.Quiet}
	place, _ := slow.peers[0].claim()
	starved.Arm(contract.Quiet)
	for starved.Send(0, quiet, &contract.Body{}) == contract.Taken {
	}
	receiver.Arm(contract.Urgent)
	q.fill(place, slow.self, quiet, &contract.Body{})
	if slow.ring(0, slow.peers[0].rail.Urgency(place, quiet.Urgency)); receiver.own.level.Load() != 0 {
		t.Error("the receiver could make room, and sleeps")
	}
}

func TestADepartureIsReportedThoughTheQueueIsNeverEmpty(t *testing.T) {
	links := open(t, 3)
	links[0].Exited(1)
	var d diary
	for range 3 {
		say(links[2], 0, "more")
		links[0].Poll(&d)
	}
	if !slices.Contains(d.events, contract.ErrCrashed.Error()) {
		t.Errorf("got only %q", d.events)
	}
}

func TestADepartureBehindAnUnfilledPlaceIsNotForgotten(t *testing.T) {
	links := open(t, 3)
	receiver, slow := links[0], links[2]
	place, _ := slow.peers[0].claim()
	receiver.Exited(1)

	// The bell and the watcher each wake the receiver once for the departure itself.
	const inVain = 2
	woken := make(chan struct{}, 100)
	receiver.Start(func() { woken <- struct{}{} })
	for range inVain + 1 {
		select {
		case <-woken:
			receiver.Poll(new(diary))
		case <-time.After(time.Minute):
			t.Fatal("the receiver is left asleep, with a departure to report")
		}
	}
	slow.queues[0].fill(place, slow.self, &contract.Header{}, &contract.Body{})
	var d diary
	for receiver.Poll(&d) {
	}
	if !slices.Contains(d.events, contract.ErrCrashed.Error()) {
		t.Errorf("got only %q", d.events)
	}
}

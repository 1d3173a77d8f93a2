package engine

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/fault"
)

// awaiting is a rank with a collective's receive from rank 2 posted.
type awaiting struct {
	*fuzzedRank
	buf    []byte
	ticket *Ticket
	header contract.Header // of a message that suits it
}

func await(t *testing.T) *awaiting {
	a := &awaiting{fuzzedRank: newFuzzedRank(t, nil), buf: make([]byte, 1000)}
	world := a.e.World()
	a.ticket = world.Irecv(t.Context(), &Message{Buffer: contract.Host(a.buf), Type: elem.Bytes, Size: 1, Peer: 2, Tag: 5, Mode: Collective})
	a.header = contract.Header{Kind: kindEager, Flags: flagCollective, Tag: 5, Context: world.ID(), Type: uint64(elem.Bytes)}
	t.Cleanup(a.end)
	return a
}

func (a *awaiting) now(arrival func(contract.Sink)) {
	a.deliver(arrival)
	a.e.wake()
}

func (a *awaiting) place(n int) (place []byte) {
	a.now(func(sink contract.Sink) { place = sink.Place(2, &a.header, n) })
	return place
}

func TestClaimedMessageLandsInPlaceAndOutlastsCancel(t *testing.T) {
	a := await(t)
	place := a.place(900)
	if len(place) != 900 || &place[0] != &a.buf[0] {
		t.Fatalf("the place has %d bytes, or is not the buffer", len(place))
	}
	a.ticket.Cancel(context.Canceled)
	select {
	case <-a.ticket.Done():
		t.Fatal("the receive ended while its link was filling the buffer")
	default:
	}
	copy(place, scratchBody)
	a.now(func(sink contract.Sink) { sink.Deliver(2, &a.header, place) })
	if got, _ := a.ticket.Wait(t.Context()); got.Err != nil || got.Count != 900 || !bytes.Equal(a.buf[:900], scratchBody[:900]) {
		t.Errorf("got %+v, or the wrong bytes", got)
	}
}

func TestClaimedMessageFailsWithItsSender(t *testing.T) {
	a := await(t)
	a.place(900)
	a.now(func(sink contract.Sink) { sink.Lost(2, contract.ErrCrashed) })
	if got, _ := a.ticket.Wait(t.Context()); !errors.Is(got.Err, fault.ErrRankGone) {
		t.Errorf("got %v", got.Err)
	}
}

func TestOnlyAKnownCrashIsCalledAnEnd(t *testing.T) {
	for cause, want := range map[error]string{
		contract.ErrCrashed:         "rank 2 is gone: it ended without leaving the job",
		errors.New("a cable broke"): "rank 2 is gone: it has crashed or is cut off (a cable broke)",
	} {
		a := await(t)
		a.now(func(sink contract.Sink) {
			other := a.header
			other.Context++
			sink.Deliver(2, &other, nil)
			sink.Lost(2, cause)
		})
		if got, _ := a.ticket.Wait(t.Context()); got.Err == nil || got.Err.Error() != want {
			t.Errorf("got %q, want %q", got.Err, want)
		}
	}
}

func TestMessageThatDoesNotSuitIsNotClaimed(t *testing.T) {
	for why, spoil := range map[string]func(h *contract.Header, n *int){
		"too long":     func(_ *contract.Header, n *int) { *n++ },
		"another type": func(h *contract.Header, _ *int) { h.Type = uint64(elem.Of[int64]()) },
		"another call": func(h *contract.Header, _ *int) { h.Tag++ },
		"the user's":   func(h *contract.Header, _ *int) { h.Flags = 0 },
	} {
		a, n := await(t), 1000
		if spoil(&a.header, &n); a.place(n) != nil {
			t.Errorf("%s: it has a place", why)
		}
	}
}

// swap takes a turn with rank 1, and then one with rank 2 that receives into a.buf. If there is a halfway,
// that receive is held for it.
func swap(ctx context.Context, t *testing.T, meanwhile func(*awaiting, contract.Sink), halfway func(*awaiting)) (*awaiting, error) {
	a := await(t)
	a.ticket.Cancel(context.Canceled)
	with := func(peer int, buf []byte) Message {
		return Message{Buffer: contract.Host(buf), Type: elem.Bytes, Size: 1, Peer: peer, Tag: 5, Mode: Collective}
	}
	a.deliver(func(sink contract.Sink) { meanwhile(a, sink) })
	sends, receives := []Message{with(1, scratchBody), with(2, scratchBody)}, []Message{with(1, make([]byte, 8)), with(2, a.buf)}
	if halfway == nil {
		return a, a.e.World().Swap(ctx, sends, receives, nil, 0)
	}
	return a, a.e.World().Swap(ctx, sends, receives, func() { halfway(a) }, 1)
}

func TestASwapHasAPlaceForALaterTurn(t *testing.T) {
	a, err := swap(t.Context(), t, func(a *awaiting, sink contract.Sink) {
		place := sink.Place(2, &a.header, len(a.buf))
		if copy(place, scratchBody); place == nil {
			t.Error("the message has no place")
		}
		sink.Deliver(2, &a.header, place)
		sink.Deliver(1, &a.header, scratchBody[:8])
	}, nil)
	if err != nil || !bytes.Equal(a.buf, scratchBody[:len(a.buf)]) {
		t.Errorf("got %v, or the wrong bytes", err)
	}
}

func TestAHeldReceiveLeavesItsBufferAloneUntilHalfway(t *testing.T) {
	var early bool
	a, err := swap(t.Context(), t, func(a *awaiting, sink contract.Sink) {
		sink.Deliver(2, &a.header, scratchBody[:len(a.buf)])
		sink.Deliver(1, &a.header, scratchBody[:8])
	}, func(a *awaiting) { early = bytes.Equal(a.buf, scratchBody[:len(a.buf)]) })
	if err != nil || early || !bytes.Equal(a.buf, scratchBody[:len(a.buf)]) {
		t.Errorf("got %v, or the wrong bytes; they landed early: %t", err, early)
	}
}

func TestAFailedSwapLeavesNoReceivePosted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	a, err := swap(ctx, t, func(*awaiting, contract.Sink) { cancel() }, nil)
	if !errors.Is(err, context.Canceled) || a.place(len(a.buf)) != nil {
		t.Errorf("got %v, or the buffer still takes a message", err)
	}
}

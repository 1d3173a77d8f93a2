package boot

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/internal/fault"
)

// scriptedGorun is the launcher's end of a session as rank 0 of 2. The tests in
// cmd/gorun run sessions under the real one.
type scriptedGorun struct {
	*control.Outbox
	conn     net.Conn
	received chan *control.Message
	orphaned chan error
}

func openScriptedGorun(t *testing.T) (*gorunSession, scriptedGorun) {
	t.Helper()
	ours, theirs := net.Pipe()
	g := scriptedGorun{control.NewOutbox(ours), ours, make(chan *control.Message, 10), make(chan error, 1)}
	go func() {
		in := control.NewReader(ours, control.MaxRankFrame)
		for m, err := in.Read(); err == nil; m, err = in.Read() {
			g.received <- m
		}
	}()
	g.Send(&control.Message{Welcome: &control.Welcome{Size: 2}})
	s, err := openGorun(t.Context(), theirs, 0, func(err error) { g.orphaned <- err })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s, g
}

func (g scriptedGorun) deal(round int, card string) {
	g.Send(&control.Message{Cards: &control.Cards{Round: round, Data: [][]byte{nil, []byte(card)}}})
}

func TestGorunExchangeAfterOneWasGivenUp(t *testing.T) {
	s, g := openScriptedGorun(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-g.received
		cancel()
		<-g.received
		g.deal(0, "stale")
		g.deal(1, "fresh")
	}()
	if _, err := s.Exchange(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("the cancelled exchange gave %v", err)
	}
	if cards, err := s.Exchange(t.Context(), nil); err != nil || string(cards[1]) != "fresh" {
		t.Errorf("the next gave %q, %v", cards, err)
	}
}

func TestGorunExchangeThatCompletedOutlivesAPeer(t *testing.T) {
	for range 20 { // select picks at random
		s, g := openScriptedGorun(t)
		g.deal(0, "card")
		g.Send(&control.Message{Gone: &control.Gone{Ranks: []control.Departure{{Rank: 1}}}})
		<-s.deserted
		if _, err := s.Exchange(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Exchange(t.Context(), nil); !errors.Is(err, fault.ErrRankGone) {
			t.Fatalf("the next exchange gave %v", err)
		}
	}
}

func TestGorunSessionEnds(t *testing.T) {
	s, g := openScriptedGorun(t)
	if _, err := s.Exchange(t.Context(), make([]byte, MaxCard+1)); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("a card past the limit gave %v", err)
	}
	if err := errors.Join(s.Close(), s.Close()); err != nil {
		t.Fatal(err)
	}
	if _, open := <-s.Exits(); open || (<-g.received).Bye == nil || len(g.orphaned) > 0 {
		t.Error("Close must say Bye, close Exits and leave the process alone")
	}

	_, g = openScriptedGorun(t)
	_ = g.conn.Close()
	if <-g.orphaned == nil {
		t.Error("the loss of gorun has no cause")
	}
}

func TestGorunJoinHeedsItsContext(t *testing.T) {
	_, theirs := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := openGorun(ctx, theirs, 0, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

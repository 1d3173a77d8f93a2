package engine

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
)

const leastBorrowed = 1000

// borrowingLink takes free loans, and notes what it is sent.
type borrowingLink struct {
	scriptedLink
	sent []sentFrame
}

type sentFrame struct {
	contract.Header
	length int
	lent   bool
}

func (*borrowingLink) Borrows(_, n int, terms contract.Terms) bool {
	return n >= leastBorrowed && terms == contract.FreeLoan
}

func (l *borrowingLink) Send(_ int, h *contract.Header, body *contract.Body) contract.Outcome {
	l.Lock()
	defer l.Unlock()
	l.sent = append(l.sent, sentFrame{*h, body.Len, body.Lent})
	return contract.Taken
}

// lender is rank 0 in a Swap with rank 1 of two turns. The first one's send is Answered.
type lender struct {
	e      *Engine
	link   *borrowingLink
	cancel context.CancelFunc
	ended  chan error
}

// lend starts that Swap, and takes it through its first turn.
func lend(t *testing.T, length int) *lender {
	l := &lender{link: new(borrowingLink), ended: make(chan error, 1)}
	route := contract.Route{Name: "tcp", Link: l.link}
	l.e = New(Config{Routes: []contract.Route{route, route}, Pace: Goroutine, Budget: 8192, OfferCap: 3})
	message := func(length int, mode Mode) Message {
		return Message{Buffer: contract.Host(make([]byte, length)), Type: elem.Bytes, Peer: 1, Tag: 5, Mode: Collective | mode}
	}
	var ctx context.Context
	ctx, l.cancel = context.WithCancel(t.Context())
	go func() {
		l.ended <- l.e.World().Swap(ctx, []Message{message(length, Answered), message(leastBorrowed, 0)}, []Message{message(8, 0), message(8, 0)}, nil, 0)
	}()
	synctest.Wait()
	for _, offer := range l.frames(func(f sentFrame) bool { return f.Kind == kindOffer }) {
		l.hear(contract.Header{Kind: kindWant, ID: offer.ID, Len: offer.Len}, nil)
	}
	l.hearTurn()
	return l
}

func (l *lender) after(arrival func(contract.Sink)) {
	l.link.Lock()
	l.link.arrivals = append(l.link.arrivals, arrival)
	l.link.Unlock()
	l.e.wake()
	synctest.Wait()
}

func (l *lender) hear(h contract.Header, body []byte) {
	l.after(func(sink contract.Sink) { sink.Deliver(1, &h, body) })
}

func (l *lender) hearTurn() {
	l.hear(contract.Header{Kind: kindEager, Flags: flagCollective, Tag: 5, Context: l.e.World().ID(), Type: uint64(elem.Bytes)}, scratchBody[:8])
}

func (l *lender) frames(wanted func(sentFrame) bool) []sentFrame {
	l.link.Lock()
	defer l.link.Unlock()
	return slices.DeleteFunc(slices.Clone(l.link.sent), func(f sentFrame) bool { return !wanted(f) })
}

func (l *lender) lentBytes() (n int) {
	for _, f := range l.frames(func(f sentFrame) bool { return f.lent }) {
		n += f.length
	}
	return n
}

func asksForReceipt(f sentFrame) bool { return f.Kind == kindData && f.Flags&flagReceipt != 0 }

func TestAnAnsweredSendIsLentWithNoReceipt(t *testing.T) {
	const waitsForItsMatch = 10_000
	for length, want := range map[int]int{leastBorrowed - 1: 0, leastBorrowed: leastBorrowed, waitsForItsMatch: 0} {
		synctest.Test(t, func(t *testing.T) {
			l := lend(t, length)
			l.hearTurn()
			if err := <-l.ended; err != nil || l.lentBytes() != want || len(l.frames(asksForReceipt)) > 0 {
				t.Errorf("%d bytes: got %v, after %+v", length, err, l.link.sent)
			}
		})
	}
}

func TestAFailedSwapOutlastsItsLoan(t *testing.T) {
	for ending, end := range map[string]func(l *lender, asked sentFrame){
		"the receipt": func(l *lender, asked sentFrame) {
			l.hear(contract.Header{Kind: kindMoved, ID: asked.Context, Len: uint64(asked.length)}, nil)
		},
		"the peer's loss": func(l *lender, _ sentFrame) {
			l.after(func(sink contract.Sink) { sink.Lost(1, contract.ErrCrashed) })
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := lend(t, leastBorrowed)
			l.cancel()
			synctest.Wait()
			asked := l.frames(asksForReceipt)
			if len(l.ended) > 0 || len(asked) != 1 || asked[0].Urgency != contract.Urgent {
				t.Fatalf("it has not waited for %s, and has asked with %+v", ending, asked)
			}
			end(l, asked[0])
			if err := <-l.ended; !errors.Is(err, context.Canceled) {
				t.Errorf("got %v after %s", err, ending)
			}
		})
	}
}

func TestAFailedSwapThatLentNothingEndsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lend(t, leastBorrowed-1)
		l.cancel()
		if err := <-l.ended; !errors.Is(err, context.Canceled) || l.lentBytes() > 0 {
			t.Errorf("got %v, after %+v", err, l.link.sent)
		}
	})
}

func TestAReceiptIsGivenForAByteOfNoReceive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lend(t, 8)
		l.hear(contract.Header{Kind: kindData, Flags: flagReceipt, Context: 77}, []byte{0})
		l.hearTurn()
		got := l.frames(func(f sentFrame) bool { return f.Kind == kindMoved })
		if err := <-l.ended; err != nil || len(got) != 1 || got[0].ID != 77 || got[0].Len != 1 {
			t.Errorf("got %v, and the receipts %+v", err, got)
		}
	})
}

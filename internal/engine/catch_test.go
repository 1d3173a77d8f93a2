package engine

import (
	"slices"
	"testing"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
)

// catching is a rank with a core of its own, that has heard from rank 2.
type catching struct{ *fuzzedRank }

type message struct {
	from, tag int
	text      string
}

func startCatching(t *testing.T) catching {
	c := catching{newFuzzedRank(t, nil)}
	c.e.quickSpins, c.e.peers[2].heard = quickSpins, true
	t.Cleanup(c.end)
	return c
}

// arrive has the link's next poll deliver the messages.
func (c catching) arrive(messages ...message) {
	for _, m := range messages {
		var h contract.Header
		*h.Label() = c.e.World().label(elem.Bytes, m.tag)
		c.deliver(func(sink contract.Sink) { sink.Deliver(m.from, &h, []byte(m.text)) })
	}
}

func (c catching) irecv(buf []byte, from, tag int) *Ticket {
	return c.e.World().Irecv(c.t.Context(), &Message{Buffer: contract.Host(buf), Type: elem.Bytes, Size: 1, Peer: from, Tag: tag})
}

// catch returns what the short cut takes of rank 2's messages with tag 5, into 4 bytes.
func (c catching) catch() (taken []message) {
	buf := make([]byte, 4)
	if n := c.e.World().QuickRecv(buf, elem.Bytes, 2, 5); n >= 0 {
		return []message{{2, 5, string(buf[:n])}}
	}
	return nil
}

// rest receives every message that is left.
func (c catching) rest() (left []message) {
	for {
		if _, found, err := c.e.World().TryProbe(&Message{Peer: Any, Tag: Any}); !found || err != nil {
			return left
		}
		buf := make([]byte, 16)
		got, _ := c.irecv(buf, Any, Any).Wait(c.t.Context())
		left = append(left, message{got.Source, got.Tag, string(buf[:got.Count])})
	}
}

func TestOnlyTheNextFrameIsCaught(t *testing.T) {
	first, second := message{2, 5, "one"}, message{2, 5, "four"}
	for name, test := range map[string]struct {
		arrivals []message
		caught   int
	}{
		"nothing":            {},
		"the message":        {[]message{first}, 1},
		"an empty one":       {[]message{{2, 5, ""}}, 1},
		"two that suit":      {[]message{second, first}, 1},
		"a longer one first": {[]message{{2, 5, "three"}, first}, 0},
		"another tag":        {[]message{{2, 6, "six"}, first}, 0},
		"another sender":     {[]message{{1, 5, "two"}, first}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCatching(t)
			c.arrive(test.arrivals...)
			caught := c.catch()
			if all := append(caught, c.rest()...); len(caught) != test.caught || !slices.Equal(all, test.arrivals) {
				t.Errorf("caught %v, and received %v in all", caught, all)
			}
		})
	}
}

func TestACatchLeavesAnEarlierReceiveItsMessage(t *testing.T) {
	c, buf := startCatching(t), make([]byte, 4)
	earlier := c.irecv(buf, Any, Any)
	c.arrive(message{2, 5, "four"})
	if caught := c.catch(); caught != nil {
		t.Fatalf("caught %v", caught)
	}
	if got, _ := earlier.Wait(t.Context()); got.Err != nil || string(buf) != "four" {
		t.Errorf("the earlier receive got %+v and %q", got, buf)
	}
}

func TestACaughtMessageIsRepaid(t *testing.T) {
	c := startCatching(t)
	c.arrive(message{2, 5, "one"})
	if caught, owed := c.catch(), c.e.peers[2].owed; caught == nil || owed != len("one")+EnvelopeCost {
		t.Errorf("caught %v, and owes %d", caught, owed)
	}
}

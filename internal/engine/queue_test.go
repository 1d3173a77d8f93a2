package engine

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// Both searches of a mailbox must agree with a scan of a plain slice, however entries
// come and go.
func TestMailboxFindsWhatAScanWould(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		draw := func(wild bool) pattern {
			p := pattern{random.Int32N(4), random.Int32N(30)}
			if wild && random.IntN(8) == 0 {
				p.source = Any
			}
			if wild && random.IntN(30) == 0 {
				p.tag = Any
			}
			return p
		}
		var box mailbox
		var messages []*envelope
		var receives []*Request
		for step := range 3000 {
			if growing := step/500%2 == 0; growing == (random.IntN(4) > 0) {
				v, r := &envelope{}, &Request{order: uint64(step)}
				v.entry.pattern, r.entry.pattern = draw(false), draw(true)
				box.arrived.push(&v.entry, v)
				box.posted.push(&r.entry, r)
				messages, receives = append(messages, v), append(receives, r)
			} else if len(messages) > 0 {
				i := random.IntN(len(messages))
				box.arrived.remove(&messages[i].entry)
				box.posted.remove(&receives[i].entry)
				messages, receives = slices.Delete(messages, i, i+1), slices.Delete(receives, i, i+1)
			}
			wanted, sent := draw(true), draw(false)
			if slices.Index(messages, box.message(wanted)) != slices.IndexFunc(messages, func(v *envelope) bool { return wanted.admits(v.entry.pattern) }) ||
				slices.Index(receives, box.receive(sent)) != slices.IndexFunc(receives, func(r *Request) bool { return r.entry.pattern.admits(sent) }) {
				t.Fatalf("seed %d, step %d: the searches for %v and %v differ from a scan; repeat with go test -run %s ./internal/engine",
					seed, step, wanted, sent, t.Name())
			}
		}
	}
}

// A search files each entry once, and later ones look at no more than shortScan, so the
// time to match grows linearly. The lists are cut behind those entries: a search that
// walked further, or filed again, would not find what it seeks.
func TestMailboxWalksALongQueueOnlyOnce(t *testing.T) {
	const n = 10_000
	for name, wanted := range map[string]func(i int32) pattern{
		"exact":      func(i int32) pattern { return pattern{i, i} },
		"any source": func(i int32) pattern { return pattern{Any, i} },
		"any tag":    func(i int32) pattern { return pattern{i, Any} },
	} {
		var box mailbox
		messages, receives := make([]envelope, n), make([]Request, n)
		for i := range int32(n) {
			v, r := &messages[i], &receives[i]
			v.entry.pattern, r.entry.pattern = pattern{i, i}, wanted(i)
			box.arrived.push(&v.entry, v)
			box.posted.push(&r.entry, r)
		}
		for i := int32(n - 1); i >= 0; i-- {
			v, r := &messages[i], &receives[i]
			if box.message(wanted(i)) != v || box.receive(pattern{i, i}) != r {
				t.Fatalf("%s: entry %d was not found", name, i)
			}
			box.arrived.remove(&v.entry)
			box.posted.remove(&r.entry)
			messages[shortScan].entry.next, receives[shortScan].entry.next = nil, nil
		}
	}
}

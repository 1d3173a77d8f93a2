package tcp

import (
	"crypto/rand"
	"testing"

	"github.com/gorun/gorun/internal/conformance"
	"github.com/gorun/gorun/internal/contract"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listenAll returns the links of a new job on loopback, and their cards.
func listenAll(t testing.TB, n int) ([]*Link, [][]byte) {
	t.Helper()
	job := contract.Job{Size: n, Local: true}
	_, _ = rand.Read(job.Secret[:])
	links, cards := make([]*Link, n), make([][]byte, n)
	for job.Rank = range n {
		l, err := Listen(job)
		check(t, err)
		t.Cleanup(func() { check(t, l.Close()) })
		links[job.Rank], cards[job.Rank] = l, l.Card()
	}
	return links, cards
}

func TestConformance(t *testing.T) {
	conformance.Links(t, func(t *testing.T, n int) []contract.Link {
		links, cards := listenAll(t, n)
		all := make([]contract.Link, n)
		for i, l := range links {
			check(t, l.Meet(cards))
			all[i] = l
		}
		return all
	})
}

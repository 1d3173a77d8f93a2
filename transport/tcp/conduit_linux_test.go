package tcp

import (
	"bytes"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
)

// lender returns a node that lends its frames, and two others that have had one from it.
func lender(t *testing.T) (a, b, c *node) {
	links, cards := listenAll(t, 3)
	for _, l := range links {
		check(t, l.Meet(cards))
	}
	a, b, c = startNode(links[0]), startNode(links[1]), startNode(links[2])
	a.do(func() { a.lending = true })
	for peer, n := range []*node{b, c} {
		a.send(peer+1, 1, leastLoan[contract.IdleLoan])
		n.expect(t, 1)
	}
	a.do(func() {
		if a.link.conduit.refused {
			t.Skip("this kernel does not take pages for a socket")
		}
	})
	return a, b, c
}

// clog sends to a deaf peer until the conduit is left holding a part, and returns the frames begun.
func clog(t *testing.T, a *node, peer int) (frames int) {
	a.do(func() {
		for frames = 1; a.offer(peer, bodyLimit) == contract.Taken; {
			frames++
		}
		if a.outbox[peer] = []int{bodyLimit}; a.link.conduit.holder != a.link.routes[peer].conn {
			t.Error("the conduit holds nothing for a full socket")
		}
	})
	return frames
}

func TestLoanIsNotCopied(t *testing.T) {
	a, b, _ := lender(t)
	data := bytes.Clone(pattern()[:8192])
	b.do(func() {
		a.do(func() {
			for terms, least := range leastLoan {
				if !a.link.Borrows(1, least, contract.Terms(terms)) || a.link.Borrows(1, least-1, contract.Terms(terms)) {
					t.Errorf("loans on terms %d do not start at %d bytes", terms, least)
				}
			}
			data[5000]++
			a.link.Send(1, &contract.Header{}, &contract.Body{Bytes: data, Len: len(data), Lent: true})
			data[5000]--
		})
	})
	b.expect(t, 2)
}

func TestFullPeerHoldsUpNoOtherLoan(t *testing.T) {
	a, b, c := lender(t)
	var frames int
	b.do(func() {
		frames = clog(t, a, 1)
		a.send(2, 3, bodyLimit)
		c.expect(t, 4)
	})
	b.expect(t, 1+frames)
}

func TestLostPeersLoanReachesNoOther(t *testing.T) {
	a, b, c := lender(t)
	b.do(func() {
		clog(t, a, 1)
		check(t, unix.SetsockoptLinger(b.link.routes[0].conn.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
		b.link.drop(b.link.routes[0].conn, errHungUp, b)
	})
	contains(t, a.loss(1), "over TCP")
	a.send(2, 3, bodyLimit)
	c.expect(t, 4)
	a.do(func() {
		if p := a.link.conduit; p.holder != nil || p.ends == nil {
			t.Errorf("the conduit has not served again: %+v", p)
		}
	})
}

func TestRefusedLoanIsCopied(t *testing.T) {
	a, b, _ := lender(t)
	var frames int
	b.do(func() {
		frames = clog(t, a, 1)
		a.do(a.link.conduit.refuse) // in the middle of a frame
	})
	b.expect(t, 1+frames)
	a.do(func() {
		if a.link.Borrows(1, bodyLimit, contract.IdleLoan) {
			t.Error("the link still asks for loans")
		}
	})
}

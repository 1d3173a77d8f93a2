package engine

import (
	"context"

	"github.com/gorun/gorun/internal/contract"
)

// A link that borrows a buffer reads it until the peer has the frame. The sender learns of that
// from a receipt, or for an Answered send from the answer.

// borrows reports whether p's link gains by a loan of n bytes.
func (p *peer) borrows(n int, terms contract.Terms) bool {
	link, ok := p.Link.(contract.Borrower)
	return ok && link.Borrows(p.rank, n, terms)
}

// receiptTerms are those of a loan that r waits for.
func (r *Request) receiptTerms() contract.Terms {
	if r.mode&idle != 0 {
		return contract.IdleLoan
	}
	return contract.BusyLoan
}

// lendsFreely reports whether an Answered send is to be lent. One that is too long to go before
// its match is not: between two ranks that was a tenth slower than a copy.
func (c *Context) lendsFreely(m *Message) bool {
	p := c.peerOf(m)
	return p.fits(&m.Buffer, m.Mode) && p.borrows(m.Buffer.Len, contract.FreeLoan)
}

func (c *Context) peerOf(m *Message) *peer { return &c.e.peers[c.group.members[m.Peer]] }

// recall waits until the peers of these finished sends have what was lent to them, or are lost. It is
// for a Swap that has failed, whose answers may never come: a peer would otherwise read whatever
// the caller next puts in the buffer, and hand the others a wrong result.
func (c *Context) recall(sends []Message) {
	e := c.e
	receipts := e.free.sets.get()
	for i := range sends {
		if p := c.peerOf(&sends[i]); sends[i].Mode&Answered != 0 && !p.gone {
			// Frames arrive in order, so the receipt for a byte that belongs to no receive will do.
			r := e.free.requests.get()
			c.open(r, &Message{Peer: sends[i].Peer, Tag: sends[i].Tag, Mode: Collective | sending})
			t := e.newTransfer(r, p, 1)
			t.matched = true
			e.post(p, contract.Header{Kind: kindData, Flags: flagReceipt, Urgency: contract.Urgent, Context: t.id}, []byte{0})
			receipts.requests = append(receipts.requests, r)
		}
	}
	for _, r := range receipts.requests {
		e.wait(context.Background(), r)
	}
	e.dissolve(receipts)
}

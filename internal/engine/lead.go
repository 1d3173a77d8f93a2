package engine

import "github.com/gorun/gorun/internal/contract"

// A sender would be idle from its offer until the answer. So one whose last errand was streamed
// sends the first piece right behind the offer, as a lead. A receiver that takes the offer straight
// from the link and wants a stream says that it takes the lead too. Any other drops it, so a lead
// is never kept, and costs no credit.

// sendLead may follow the offer with this ID by a lead of data. It returns the lead's length, or 0.
func (p *peer) sendLead(id uint64, data []byte) int {
	n, takes := p.limits.Body, p.takesLeads
	p.takesLeads = false
	// A later frame of the stream wakes the receiver.
	if takes && n < len(data) && p.lane.Post(contract.NewLabel(kindLead, 0, contract.Quiet, 0, 0, 0), id, 0, data[:n]) {
		return n
	}
	return 0
}

// creditLead returns how much of a wanted stream its lead of this length has delivered.
func (p *peer) creditLead(want *contract.Header, led int) int {
	if p.takesLeads = want.Flags&flagLead != 0; p.takesLeads && want.Type == 0 && uint64(led) < want.Len {
		return led
	}
	return 0
}

// landLead handles a kindLead frame whose errand, if it had one, has become a transfer.
func (e *Engine) landLead(p *peer, id uint64, body []byte) {
	if t := e.transfers.find(p, p.awaitsLead); t.expects(0, len(body)) && t.remote == id {
		e.landed(t, 0, body)
	}
}

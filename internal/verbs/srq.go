package verbs

import "unsafe"

// SRQ is a receive queue that many queue pairs share. It is for one goroutine at a
// time.
type SRQ struct {
	device  *Device
	srq     uintptr
	args    arguments
	bad     uintptr
	added   int
	work    [Batch]recvWR
	entries [Batch]SGE
}

// NewSRQ creates a queue with room for n receives.
//
//go:noinline
func (d *Device) NewSRQ(n int) (*SRQ, error) {
	attr := srqInitAttr{maxWork: uint32(n), maxSGE: 1}
	srq, err := d.lib.create("ibv_create_srq", d.lib.createSRQ, d.pd, uintptr(unsafe.Pointer(&attr)))
	if err != nil {
		return nil, err
	}
	return &SRQ{device: d, srq: srq}, nil
}

// Add offers memory for one message. The card has it after Post at the latest.
func (q *SRQ) Add(id uint64, memory SGE) error {
	i := q.added
	q.entries[i] = memory
	q.work[i] = recvWR{id: id, list: uintptr(unsafe.Pointer(&q.entries[i])), count: 1}
	if i > 0 {
		q.work[i-1].next = uintptr(unsafe.Pointer(&q.work[i]))
	}
	if q.added++; q.added == Batch {
		return q.Post()
	}
	return nil
}

// Post hands the card what was added.
func (q *SRQ) Post() error {
	if q.added == 0 {
		return nil
	}
	q.added = 0
	return check("ibv_post_srq_recv", q.args.call(q.device.ops.postSRQRecv, q.srq,
		uintptr(unsafe.Pointer(&q.work)), uintptr(unsafe.Pointer(&q.bad))))
}

// Close destroys a queue that no queue pair uses.
func (q *SRQ) Close() error { return check("ibv_destroy_srq", call(q.device.lib.destroySRQ, q.srq)) }

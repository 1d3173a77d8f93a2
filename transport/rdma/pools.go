package rdma

import (
	"errors"
	"fmt"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/verbs"
)

// pools are the registered memory and the queues that all peers share. Their size
// grows with the job only by controlWindow small fragments a rank.
type pools struct {
	memory    []byte
	region    *verbs.Region
	fragments []*fragment

	cq       *verbs.CQ
	receives [classCount]receivePool
	sends    [classCount]fragmentList
	controls fragmentList
	pieces   fragmentList
}

// openPools makes the largest pools that the card and the limit allow.
func (l *Link) openPools(limit int) error {
	scale := normalScale
	if l.job.Size > manyRanks && limit >= plentiful {
		scale = fullScale
	}
	for {
		err := l.fillPools(scale, limit)
		if err == nil || scale == 1 {
			return err
		}
		if err := l.closePools(); err != nil {
			return err
		}
		scale /= 2
	}
}

func (l *Link) fillPools(scale, limit int) (err error) {
	var receives, sends [classCount]int
	size, count := controlSends*headSize, controlSends+pieceSends
	for c, class := range classes {
		receives[c], sends[c] = class.receives*scale/normalScale, class.sends*scale/normalScale
		l.receives[c].free, l.receives[c].spare = receives[c], receives[c]*standingShare/4
		if c == small {
			receives[c] += controlWindow * (l.job.Size - 1)
		}
		size += (receives[c] + sends[c]) * (headSize + class.body)
		count += receives[c] + sends[c]
	}
	device := l.port.device
	if a := &device.Attr; receives[small] > int(a.MaxSRQWork) || count > int(a.MaxCQE) {
		return fmt.Errorf("%d ranks need a shared receive queue of %d and a completion queue of %d, and the card has %d and %d",
			l.job.Size, receives[small], count, a.MaxSRQWork, a.MaxCQE)
	}
	if size+sharedQueueBytes > limit {
		return fmt.Errorf("%d ranks need %d KiB of locked memory each, and the limit is %d KiB: raise `ulimit -l`",
			l.job.Size, (size+sharedQueueBytes)>>10, limit>>10)
	}
	if l.memory, err = mapMemory(size); err != nil {
		return err
	}
	if l.region, err = device.Register(contract.Address(l.memory), size, verbs.LocalWrite); err != nil {
		return fmt.Errorf("locking %d KiB of memory (see `ulimit -l`): %w", size>>10, err)
	}
	// A fragment has one work request at a time, so the queue cannot overflow.
	if l.cq, err = device.NewCQ(count); err != nil {
		return err
	}

	rest := l.memory
	carve := func(list *fragmentList, n, size int, r role, class int) {
		for range n {
			f := &fragment{id: uint64(len(l.fragments)), role: r, class: class, memory: rest[:size:size], home: list}
			f.entry = verbs.SGE{Addr: contract.Address(f.memory), Len: uint32(size), LKey: l.region.LKey}
			l.fragments, rest = append(l.fragments, f), rest[size:]
			list.push(f)
		}
	}
	carve(&l.pieces, pieceSends, 0, moving, large)
	carve(&l.controls, controlSends, headSize, crediting, small)
	for c, class := range classes {
		carve(&l.sends[c], sends[c], headSize+class.body, framing, c)
		if l.receives[c].queue, err = device.NewSRQ(receives[c]); err != nil {
			return err
		}
		var fresh fragmentList
		carve(&fresh, receives[c], headSize+class.body, receiving, c)
		for f := fresh.pop(); f != nil && err == nil; f = fresh.pop() {
			err = l.receives[c].queue.Add(f.id, f.entry)
		}
		if err = errors.Join(err, l.receives[c].queue.Post()); err != nil {
			return err
		}
	}
	return nil
}

// closePools frees as much as fillPools made.
func (l *Link) closePools() error {
	var errs []error
	for c := range l.receives {
		if queue := l.receives[c].queue; queue != nil {
			errs = append(errs, queue.Close())
		}
	}
	if l.cq != nil {
		errs = append(errs, l.cq.Close())
	}
	if l.region != nil {
		errs = append(errs, l.region.Close())
	}
	if l.memory != nil {
		unmapMemory(l.memory)
	}
	l.pools = pools{}
	return errors.Join(errs...)
}

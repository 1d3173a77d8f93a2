package coll

import (
	"context"

	"github.com/gorun/gorun/internal/contract"
)

// fetchedAhead is how many segments are on their way to the host or being reduced. More would leave the
// processor's cache before their turn. One more slot holds the segment that is on its way back.
const (
	fetchedAhead = 2
	pinnedSlots  = fetchedAhead + 1
)

// stagingRing takes the segments of device memory through a few slots in pinned memory.
type stagingRing struct {
	share           contract.Buffer
	segment         int
	out, in         contract.Space
	pinned          []byte
	fetched, stored []contract.Event // by segment
}

// places returns where segment i lies in pinned memory and on the device.
func (r *stagingRing) places(i int) (host, device contract.Buffer) {
	device = r.share.Slice(i*r.segment, min((i+1)*r.segment, r.share.Len))
	return contract.Host(r.pinned[i%pinnedSlots*r.segment:][:device.Len]), device
}

// fetch returns segment i once it is on the host, and starts on later ones.
func (r *stagingRing) fetch(ctx context.Context, i int) ([]byte, error) {
	for next := len(r.fetched); next < i+fetchedAhead && next*r.segment < r.share.Len; next++ {
		if last := next - pinnedSlots; last >= 0 && last < len(r.stored) {
			if err := awaitEvents(ctx, r.stored[last:][:1]); err != nil {
				return nil, err
			}
		}
		host, device := r.places(next)
		if err := queueCopy(r.out, host, device, &r.fetched); err != nil {
			return nil, err
		}
	}
	host, _ := r.places(i)
	return host.Bytes(), awaitEvents(ctx, r.fetched[i:][:1])
}

// store starts to copy segment i back. It is called for all segments in order, or for none.
func (r *stagingRing) store(i int) error {
	host, device := r.places(i)
	return queueCopy(r.in, device, host, &r.stored)
}

// queueCopy adds the end of the copy to events.
func queueCopy(queue contract.Space, dst, src contract.Buffer, events *[]contract.Event) error {
	if err := queue.Copy(dst, src); err != nil {
		return err
	}
	event, err := queue.Mark()
	if err == nil {
		*events = append(*events, event)
	}
	return err
}

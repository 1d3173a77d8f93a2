package coll

import (
	"context"

	"github.com/gorun/gorun/internal/contract"
)

// fetchedAhead is how many segments are on their way to the host or being reduced. More would leave the
// processor's cache before their turn. One more place holds the segment that is on its way back.
const (
	fetchedAhead = 2
	pinnedPlaces = fetchedAhead + 1
)

// conveyor takes the segments of device memory through a few places in pinned memory.
type conveyor struct {
	share           contract.Buffer
	segment         int
	out, in         contract.Space
	pinned          []byte
	fetched, stored []contract.Event // by segment
}

// places returns those of segment i in pinned memory and on the device.
func (c *conveyor) places(i int) (host, device contract.Buffer) {
	device = c.share.Slice(i*c.segment, min((i+1)*c.segment, c.share.Len))
	return contract.Host(c.pinned[i%pinnedPlaces*c.segment:][:device.Len]), device
}

// fetch returns segment i once it is on the host, and starts on later ones.
func (c *conveyor) fetch(ctx context.Context, i int) ([]byte, error) {
	for next := len(c.fetched); next < i+fetchedAhead && next*c.segment < c.share.Len; next++ {
		if last := next - pinnedPlaces; last >= 0 && last < len(c.stored) {
			if err := awaitEvents(ctx, c.stored[last:][:1]); err != nil {
				return nil, err
			}
		}
		host, device := c.places(next)
		if err := queueCopy(c.out, host, device, &c.fetched); err != nil {
			return nil, err
		}
	}
	host, _ := c.places(i)
	return host.Bytes(), awaitEvents(ctx, c.fetched[i:][:1])
}

// store starts to copy segment i back. It is called for all segments in order, or for none.
func (c *conveyor) store(i int) error {
	host, device := c.places(i)
	return queueCopy(c.in, device, host, &c.stored)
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

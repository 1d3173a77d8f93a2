package comm

import (
	"context"

	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
)

// Probe waits for a message that a receive from source with tag would find, and describes it
// without taking it (MPI_Probe). Count is in the elements that were sent, and 1 for a Go
// value. Another goroutine may take the message first; [RecvNew] has no such gap.
func Probe(ctx context.Context, c *Comm, source, tag int) (Status, error) {
	status, _, err := c.probe(ctx, "Probe", source, tag, true)
	return status, err
}

// TryProbe is [Probe] without the wait: it reports whether there is such a message yet
// (MPI_Iprobe).
func TryProbe(c *Comm, source, tag int) (Status, bool, error) {
	return c.probe(context.Background(), "TryProbe", source, tag, false)
}

func (c *Comm) probe(ctx context.Context, call string, source, tag int, wait bool) (Status, bool, error) {
	o := host[byte](nil)
	var m engine.Message
	o.address(&m, source, tag, engine.Peek)
	arrived := true
	var found engine.Status
	err := c.checkMessage(ctx, &o, source, tag, false)
	switch {
	case err != nil:
	case source == NoRank:
		return fromNoRank, true, nil
	case wait && c.observer != nil:
		found, err = c.observer.recv(ctx, call, &m)
	case wait:
		found, err = c.context.Recv(ctx, &m)
	default:
		found, arrived, err = c.context.TryProbe(&m)
	}
	if err != nil {
		return Status{}, false, c.failure(describe(call, false, source, tag), err)
	}
	status := statusOf(found, max(found.Type.Size(), 1), nil)
	if found.Type.Kind() == elem.Encoded {
		status.Count = 1
	}
	return status, arrived, nil
}

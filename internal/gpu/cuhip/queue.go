package cuhip

import (
	"context"
	"errors"

	"github.com/gorun/gorun/internal/gpu/driver"
	"github.com/gorun/gorun/internal/gpu/native"
)

// DefaultQueue returns the null stream.
func (c *Context) DefaultQueue() driver.Queue { return 0 }

// NewQueue implements driver.Queues.
func (c *Context) NewQueue(urgent bool) (driver.Queue, error) {
	priority := 0
	if urgent {
		priority = UrgentPriority
	}
	q, err := c.create(&c.NewStream, StreamNonBlocking, uintptr(priority))
	return driver.Queue(q), err
}

// CloseQueue implements driver.Queues.
func (c *Context) CloseQueue(q driver.Queue) error { return c.Run(&c.CloseStream, uintptr(q)) }

// ErrPerThread refuses the handle StreamPerThread.
var ErrPerThread = errors.New("the per-thread stream is no use to goroutines, which change threads")

// Fill implements driver.Queues.
func (c *Context) Fill(q driver.Queue, addr uint64, pattern uint32, width, count int) error {
	fn := &c.Fill8
	if width == 4 {
		fn = &c.Fill32
	}
	return c.Run(fn, uintptr(addr), uintptr(pattern), uintptr(count), uintptr(q))
}

// ready makes a query of a stream or an event.
func (c *Context) ready(query *native.Func, handle uintptr) (bool, error) {
	call := c.Enter()
	status := int32(NotReady)
	if call.err == nil {
		status = call.Status(query, handle)
	}
	if status != NotReady {
		call.err = c.Check(call.Frame, query, status)
	}
	return status == 0, call.Leave()
}

// Idle reports whether q is empty.
func (c *Context) Idle(q driver.Queue) (bool, error) { return c.ready(&c.Query, uintptr(q)) }

// Wait implements driver.Queues. Under HIP it is also the fence after which other GPUs see what
// the work wrote, as long as events keep their system fence.
func (c *Context) Wait(q driver.Queue) error {
	if q != 0 || !c.ActiveNullQuery {
		return driver.Poll(context.Background(), func() (bool, error) { return c.Idle(q) })
	}
	e, err := c.Mark(q)
	if e == 0 {
		return err
	}
	defer c.Unmark(e)
	return driver.Poll(context.Background(), func() (bool, error) { return c.Reached(e) })
}

// WaitAll implements driver.Queues.
func (c *Context) WaitAll() error { return c.Run(&c.Synchronize) }

// Mark records no event on an idle stream: a GPU that ranks share would have to switch to this process for it.
func (c *Context) Mark(q driver.Queue) (driver.Event, error) {
	if idle, err := c.Idle(q); idle || err != nil {
		return 0, err
	}
	e, err := c.takeEvent()
	if err != nil {
		return 0, err
	}
	if err := c.Run(&c.Record, uintptr(e), uintptr(q)); err != nil {
		c.Unmark(e)
		return 0, err
	}
	return e, nil
}

func (c *Context) takeEvent() (driver.Event, error) {
	c.events.Lock()
	defer c.events.Unlock()
	last := len(c.events.idle) - 1
	if last < 0 {
		e, err := c.create(&c.NewEvent, EventNoTiming)
		return driver.Event(e), err
	}
	e := c.events.idle[last]
	c.events.idle = c.events.idle[:last]
	return e, nil
}

// Reached implements driver.Queues.
func (c *Context) Reached(e driver.Event) (bool, error) { return c.ready(&c.QueryEvent, uintptr(e)) }

// Unmark keeps e for the next Mark.
func (c *Context) Unmark(e driver.Event) {
	c.events.Lock()
	defer c.events.Unlock()
	c.events.idle = append(c.events.idle, e)
}

// Package p2p runs collectives by messages: between hosts, and on a host whose ranks share no memory.
package p2p

import (
	"context"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/spare"
)

// peersAtOnce is the number of peers that a member deals with at once.
const peersAtOnce = 32

// Group is some ranks of a communicator, which number each other from 0. One goroutine uses it at a time.
type Group struct {
	Context *engine.Context
	Ranks   []int
	Self    int
	Seq     *uint64 // the number of the collective under way

	// Meanwhile, if set, runs in each exchange while its messages travel.
	Meanwhile func()

	sends, receives []engine.Message
	options         engine.ReceiveOptions
	inbox           []byte // the last message of receiveAny
	operands        collective.Operands

	round    engine.Round // an exchange that is polled
	merging  bool         // a merge is under way
	distance int          // of its round
}

// Close leaves g's memory to a later group, since one for a Start lives for a single call.
func (g *Group) Close() { spare.Leave(&g.inbox) }

// at returns the member that is step places after this one, round the ring.
func (g *Group) at(step int) int { return (g.Self + step + len(g.Ranks)) % len(g.Ranks) }

func (g *Group) add(list *[]engine.Message, member int, buf contract.Buffer) *engine.Message {
	*list = append(*list, engine.Message{
		Buffer: buf, Type: elem.Bytes, Peer: g.Ranks[member], Tag: engine.CollectiveTag(*g.Seq), Mode: engine.Collective,
	})
	return &(*list)[len(*list)-1]
}

// Send adds a send to the next exchange. Its receiver knows the length, so nothing travels if b is empty.
func (g *Group) Send(member int, b []byte) {
	if len(b) > 0 {
		g.add(&g.sends, member, contract.Host(b))
	}
}

// Receive adds the receive for a Send.
func (g *Group) Receive(member int, b []byte) {
	if len(b) > 0 {
		g.add(&g.receives, member, contract.Host(b))
	}
}

// sendAny adds a send whose receiver does not know the length.
func (g *Group) sendAny(member int, b []byte) { g.add(&g.sends, member, contract.Host(b)) }

// receiveAny adds its receive, into inbox. An exchange has at most one receive with options.
func (g *Group) receiveAny(member int) {
	g.options = engine.ReceiveOptions{Make: func(n int) []byte {
		g.inbox = slices.Grow(spare.Reuse(g.inbox), n)[:n]
		return g.inbox
	}}
	g.add(&g.receives, member, contract.Buffer{}).Options = &g.options
}

// sendOperand adds a send that its receiver reduces with receiveOperand.
func (g *Group) sendOperand(call *collective.Call, member int, b []byte) {
	if len(b) > 0 {
		g.add(&g.sends, member, contract.Host(b)).Type = call.Type
	}
}

// receiveOperand adds a receive that stores with op the message in dst, as it lands.
func (g *Group) receiveOperand(call *collective.Call, member int, dst, with []byte) {
	if len(dst) > 0 {
		g.options = engine.ReceiveOptions{Op: call.Op, With: with}
		m := g.add(&g.receives, member, contract.Host(dst))
		m.Type, m.Options = call.Type, &g.options
	}
}

// Exchange carries out the sends and receives that have been added, all at once.
func (g *Group) Exchange(ctx context.Context) error {
	_, err := g.exchange(ctx, true)
	return err
}

// exchange is Exchange. If wait is false it never blocks, and the caller calls it again until it is over.
func (g *Group) exchange(ctx context.Context, wait bool) (over bool, err error) {
	if len(g.sends)+len(g.receives) == 0 {
		return true, nil
	}
	if wait {
		err = g.Context.Exchange(ctx, g.sends, g.receives, g.Meanwhile)
	} else if over, err = g.round.Poll(ctx, g.Context, g.sends, g.receives); !over {
		return false, nil
	}
	clear(g.sends)
	clear(g.receives)
	g.sends, g.receives, g.options = g.sends[:0], g.receives[:0], engine.ReceiveOptions{}
	return true, err
}

// pairwise sends each other member a block and receives one from it, some members at a
// time. Nothing travels for an empty one.
func (g *Group) pairwise(ctx context.Context, in, out func(member int) contract.Buffer) error {
	for step := 1; step < len(g.Ranks); step++ {
		if block := out(g.at(step)); block.Len > 0 {
			g.add(&g.sends, g.at(step), block)
		}
		if block := in(g.at(-step)); block.Len > 0 {
			g.add(&g.receives, g.at(-step), block)
		}
		if step%peersAtOnce == 0 {
			if err := g.Exchange(ctx); err != nil {
				return err
			}
		}
	}
	return g.Exchange(ctx)
}

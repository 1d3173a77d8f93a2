package coll

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
)

// signature is what all the ranks of a step must agree on.
type signature struct {
	typ           elem.Type
	length        int64
	root          int32
	name, pattern collective.Name
	op            elem.Op
	invalid       bool
}

// describe makes s that of a call. The short paths set fields one by one, as here, because the copy of a
// struct that has just been put together stalls the processor.
func (s *signature) describe(call *collective.Call) {
	s.typ, s.length, s.root = call.Type, int64(call.Length), int32(call.Root)
	s.name, s.pattern, s.op, s.invalid = call.Name, call.Pattern, call.Op, call.Invalid != nil
	if call.Average {
		s.op = elem.Avg
	}
}

// header is what a rank says of a step. It comes with a post: small data, lengths or keys.
type header struct {
	signature
	size   uint32 // of the post
	plan   plan
	traits traits
}

// headerWords is a header as it is compared.
type headerWords struct {
	signature    [3]uint64
	size, choice uint32
}

// The two have one size.
var _ [headerSize]byte = [unsafe.Sizeof(headerWords{})]byte{}

func (h *header) words() *headerWords { return (*headerWords)(unsafe.Pointer(h)) }

// difference is 0 if two headers differ in nothing but their size.
func (h *headerWords) difference(other *headerWords) uint64 {
	a, b := &h.signature, &other.signature
	return (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | uint64(h.choice^other.choice)
}

// differences compares h with the headers in all slots but one. Both results are 0 if they are the same.
func (h *headerWords) differences(slots [][]byte, except int) (calls uint64, sizes uint32) {
	for member := range slots {
		if member != except {
			other := (*headerWords)(unsafe.Pointer(unsafe.SliceData(slots[member])))
			calls, sizes = calls|h.difference(other), sizes|(h.size^other.size)
		}
	}
	return calls, sizes
}

// tally follows the header of a call with a Vector.
type tally struct {
	balance uint64 // see vector.go
	longest int64
}

// claim is a rank's signature.
type claim struct {
	signature
	rank int32
	set  bool
}

// verdict sums up the headers of some ranks. It travels between hosts.
type verdict struct {
	first, odd claim // odd is the first that is invalid, or else the first that differs

	// Among calls with a Vector, the small ones are counted apart, since they go well with other plans.
	plan         plan
	split, small bool // the plans differ; some call is small

	traits, common    traits // of any rank, and of all
	balance           uint64
	longest, shortest int64 // of the ranks' longest blocks
}

const (
	headerSize  = int(unsafe.Sizeof(header{}))
	tallySize   = int(unsafe.Sizeof(tally{}))
	verdictSize = int(unsafe.Sizeof(verdict{}))
)

// view returns the T at the start of b.
func view[T header | tally | verdict | part | postHeader](b []byte) *T {
	return (*T)(unsafe.Pointer(&b[:unsafe.Sizeof(*new(T))][0]))
}

// set makes v the verdict on one rank. t is nil unless its call has a Vector.
func (v *verdict) set(rank int, h *header, t *tally) {
	*v = verdict{}
	v.first.signature, v.first.rank, v.first.set = h.signature, int32(rank), true
	v.plan, v.traits, v.common = h.plan, h.traits, h.traits
	if h.invalid {
		v.odd = v.first
	}
	if t == nil {
		return
	}
	v.balance, v.longest, v.shortest = t.balance, t.longest, t.longest
	if h.plan.algorithm == Small {
		v.plan, v.small = plan{}, true
	}
}

// count adds a rank whose header is like the first.
func (v *verdict) count(t *tally) {
	v.balance += t.balance
	v.longest, v.shortest = max(v.longest, t.longest), min(v.shortest, t.longest)
}

// merge adds the verdict on later ranks.
func (v *verdict) merge(later *verdict) {
	v.compare(&later.first)
	v.compare(&later.odd)
	if v.plan == (plan{}) {
		v.plan = later.plan
	}
	v.split = v.split || later.split || later.plan != plan{} && later.plan != v.plan
	v.small = v.small || later.small
	v.traits, v.common = v.traits|later.traits, v.common&later.common
	v.balance += later.balance
	v.longest, v.shortest = max(v.longest, later.longest), min(v.shortest, later.shortest)
}

func (v *verdict) compare(c *claim) {
	if c.set && (c.invalid || c.signature != v.first.signature) && (!v.odd.set || c.invalid && !v.odd.invalid) {
		v.odd = *c
	}
}

// agreed reports whether the ranks can carry out their plans together. Small blocks do not go with a plan
// that needs every rank's keys, nor with memory on a device or in place.
func (v *verdict) agreed() bool {
	return !v.odd.set && !v.split && (!v.small || !v.plan.algorithm.zeroCopy() && v.traits&(onDevice|inPlace) == 0)
}

// disagreement is an error that every rank has found, so the communicator lives on.
type disagreement struct{ error }

func (d disagreement) Unwrap() error { return d.error }

func isDisagreement(err error) bool { return errors.As(err, new(disagreement)) }

func invalidOn(rank int, name collective.Name) error {
	return disagreement{fault.Blame(rank, fault.ErrMismatch, "rank %d passed an invalid argument to %v", rank, name)}
}

// err returns what a rank that made call is to be told, when the ranks have not agreed. It is nil if
// they may yet, once each knows what the others knew.
func (v *verdict) err(call *collective.Call) error {
	var here signature
	here.describe(call)
	other := v.odd
	switch {
	case call.Invalid != nil:
		return disagreement{call.Invalid}
	case other.invalid:
		return invalidOn(int(other.rank), other.name)
	case other.set:
		if v.first.signature != here {
			other = v.first
		}
		mine, theirs := contrast(here, other.signature, call.Vector != nil || call.Name == collective.MinLoc || call.Name == collective.MaxLoc)
		return disagreement{fault.Blame(int(other.rank), fault.ErrMismatch, "%s here, %s on rank %d", mine, theirs, other.rank)}
	case v.traits == v.common && v.longest == v.shortest:
		return disagreement{fault.New(fault.ErrMismatch, "the ranks chose different algorithms for the same call, so they are tuned differently")}
	}
	return nil
}

// contrast puts what differs between two signatures into words. Their lengths may not be the user's.
func contrast(a, b signature, ownLengths bool) (string, string) {
	if a.name != b.name {
		return a.name.String(), b.name.String()
	}
	words := func(s signature) string {
		var parts []string
		switch {
		case a.typ != b.typ && (ownLengths || a.length+b.length == 0):
			parts = append(parts, s.typ.String())
		case a.typ != b.typ || a.length != b.length:
			parts = append(parts, engine.Amount(int(s.length), s.typ))
		}
		if a.op != b.op {
			parts = append(parts, "op "+s.op.String())
		}
		if a.root != b.root {
			parts = append(parts, fmt.Sprintf("root %d", s.root))
		}
		if len(parts) == 0 {
			return "a step that is like " + s.pattern.String()
		}
		return strings.Join(parts, " and ")
	}
	return words(a), words(b)
}

package coll

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
)

// terms are the signature of a call, and open its note. Ranks agree if theirs are
// equal, apart from the way, and valid.
type terms struct {
	verb    collective.Verb
	op      elem.Op
	invalid bool
	way     way
	root    int32
	unit    int64
	typ     elem.Type
}

const termsSize = int(unsafe.Sizeof(terms{}))

func termsOf(note []byte) *terms { return (*terms)(unsafe.Pointer(&note[:termsSize][0])) }

func (c *Call) terms() terms {
	if c.Invalid != nil {
		return terms{verb: c.Verb, invalid: true}
	}
	return terms{verb: c.Verb, op: c.Op, root: int32(c.Root), unit: int64(c.Unit), typ: c.Type}
}

// words returns t for a quick comparison.
func (t *terms) words() *[3]uint64 { return (*[3]uint64)(unsafe.Pointer(t)) }

// words returns those of c's terms with a way, which it makes in registers.
func (c *Call) words(w way) (first, unit, typ uint64) {
	if c.Invalid != nil {
		t := terms{verb: c.Verb, invalid: true, way: w}
		return t.words()[0], 0, 0
	}
	shift := 8 * unsafe.Offsetof(terms{}.way)
	if cpu.IsBigEndian {
		shift = 56 - shift
	}
	return firstWord(c.Verb, c.Op, c.Root) | uint64(w)<<shift, uint64(c.Unit), uint64(c.Type)
}

// allHave reports whether the others' notes open with these words. A rank's own is not read,
// since it may have moved to a reader's cache.
func allHave(notes [][]byte, self int, first, unit, typ uint64) bool {
	var differ uint64
	for member, note := range notes {
		if member != self {
			other := termsOf(note).words()
			differ |= (first ^ other[0]) | (unit ^ other[1]) | (typ ^ other[2])
		}
	}
	return differ == 0
}

// firstWord returns the first of the words of valid terms with wayData.
func firstWord(verb collective.Verb, op elem.Op, root int) uint64 {
	if cpu.IsBigEndian {
		return uint64(verb)<<56 | uint64(op)<<48 | uint64(root)
	}
	return uint64(verb) | uint64(op)<<8 | uint64(root)<<32
}

// claim is a rank's terms.
type claim struct {
	terms
	rank int32
	set  bool
}

// verdict sums up the terms of some ranks: the first rank's, and the first that are
// invalid or differ from those. It travels between hosts.
type verdict struct {
	first, odd claim
	ways       uint64 // a bit for each way that was offered
}

const verdictSize = int(unsafe.Sizeof(verdict{}))

func verdictOf(b []byte) *verdict { return (*verdict)(unsafe.Pointer(&b[:verdictSize][0])) }

func (v *verdict) add(c claim) {
	if !v.first.set {
		v.first = c
	}
	if c.set && (c.invalid || c.terms != v.first.terms) && (!v.odd.set || c.invalid && !v.odd.invalid) {
		v.odd = c
	}
}

// merge adds the verdict of later ranks.
func (v *verdict) merge(later *verdict) {
	v.add(later.first)
	v.add(later.odd)
	v.ways |= later.ways
}

// disagreement is an error that every rank has found, so the communicator lives on.
type disagreement struct{ error }

func (d disagreement) Unwrap() error { return d.error }

func isDisagreement(err error) bool { return errors.As(err, new(disagreement)) }

// err returns what a rank that made call is to be told.
func (v *verdict) err(call *Call) error {
	if !v.odd.set {
		return nil
	}
	if call.Invalid != nil {
		return disagreement{call.Invalid}
	}
	here, other := call.terms(), v.odd
	if !other.invalid && v.first.terms != here {
		other = v.first
	}
	rank := int(other.rank)
	if other.invalid {
		return disagreement{fault.Blame(rank, fault.ErrMismatch, "rank %d passed an invalid argument to %v", rank, other.verb)}
	}
	mine, theirs := contrast(here, other.terms)
	return disagreement{fault.Blame(rank, fault.ErrMismatch, "%s here, %s on rank %d", mine, theirs, rank)}
}

// contrast puts what differs between two terms into words.
func contrast(a, b terms) (string, string) {
	if a.verb != b.verb {
		return a.verb.String(), b.verb.String()
	}
	words := func(t terms) string {
		var parts []string
		if a.unit != b.unit || a.typ != b.typ {
			parts = append(parts, engine.Amount(int(t.unit), t.typ))
		}
		if a.op != b.op {
			parts = append(parts, "op "+t.op.String())
		}
		if a.root != b.root {
			parts = append(parts, fmt.Sprintf("root %d", t.root))
		}
		return strings.Join(parts, " and ")
	}
	return words(a), words(b)
}

package coll

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
)

// key is what a rank offers in the opening of a direct call. A key is empty if the rank has no such buffer.
type key struct {
	src, dst []byte
	inPlace  bool // the buffers overlap
	worker   int  // the rank that does this one's work
}

// offer starts the body of its note, and the keys follow at their dataStart.
type offer struct {
	srcLen, dstLen uint8 // of the keys
	inPlace        bool
	again          bool // the rank holds this call, with the same keys of its own
}

const offerSize = int(unsafe.Sizeof(offer{}))

func offerOf(note []byte, call *Call) *offer {
	return (*offer)(unsafe.Pointer(&note[call.bodyStart():][:offerSize][0]))
}

func (o *offer) keys(note []byte, call *Call) []byte {
	n := int(o.srcLen) + int(o.dstLen)
	return note[dataStart(call.bodyStart()+offerSize, n):][:n]
}

// mappable reports whether this rank's buffers in host memory are.
func (g *Group) mappable(call *Call) bool {
	return (call.Src.Len == 0 || g.Host.Mappable(call.Src.Bytes())) && (call.Dst.Len == 0 || g.Host.Mappable(call.Dst.Bytes()))
}

// readKeys fills scratch.keys from the notes, and reports whether all can be mapped. This
// rank's note may have moved to a reader's cache, so its offer and keys are passed.
func (g *Group) readKeys(call *Call, mapper contract.Mapper, offered offer, own *[2][]byte) bool {
	s, n := &g.scratch, len(g.local.ranks)
	s.keys, s.sites, s.text = slices.Grow(s.keys[:0], n)[:n], s.sites[:0], s.text[:0]
	all := true
	for member, note := range g.team.Notes() {
		// The keys are copied, since they are needed after further meetings.
		o, at := offered, len(s.text)
		if member == g.local.self {
			s.text = append(append(s.text, own[0]...), own[1]...)
		} else {
			o = *offerOf(note, call)
			s.text = append(s.text, o.keys(note, call)...)
		}
		k, srcLen, dstLen := &s.keys[member], int(o.srcLen), int(o.dstLen)
		k.src, k.dst, k.inPlace, k.worker = s.text[at:at+srcLen], s.text[at+srcLen:], o.inPlace, member
		var site uint64
		ok := true
		if dstLen > 0 {
			site, ok = mapper.Site(k.dst)
		}
		if all = all && ok; srcLen > 0 {
			site, ok = mapper.Site(k.src)
		}
		if all = all && ok; site != 0 {
			if first := slices.Index(s.sites, site); first >= 0 {
				k.worker = first
			}
		}
		s.sites = append(s.sites, site)
	}
	return all
}

// held says what call scratch.keys are of, since a program's next is likely to name the same
// buffers. In host memory their mappings are kept too. A GPU's are not: its owner's Free waits for them.
type held struct {
	mapper   contract.Mapper // nil if there is no such call
	mappable bool            // all of them
	mapped   bool            // scratch.buffers has all that it needs
	terms    terms
	shape    collective.Verb
	device   bool
	dstLen   int
}

// holds reports whether a call with these keys of this rank's own is the one held, as far as
// this rank can tell.
func (g *Group) holds(call *Call, src, dst []byte) bool {
	h := &g.held
	return h.mapper != nil && h.terms == call.terms() && h.shape == call.Shape && h.device == call.onDevice() && h.dstLen == call.Dst.Len &&
		bytes.Equal(src, g.scratch.keys[g.local.self].src) && bytes.Equal(dst, g.scratch.keys[g.local.self].dst)
}

// allAgain reports whether the other ranks have said so too.
func (g *Group) allAgain(call *Call) bool {
	for member, note := range g.team.Notes() {
		if member != g.local.self && !offerOf(note, call).again {
			return false
		}
	}
	return true
}

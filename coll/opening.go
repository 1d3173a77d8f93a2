package coll

import (
	"context"
	"slices"

	"github.com/gorun/gorun/coll/internal/node"
	"github.com/gorun/gorun/coll/internal/p2p"
	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/spare"
	"github.com/gorun/gorun/internal/vec"
)

// An opening leaves every rank with the verdict on all headers, and with all posts if the ranks have
// agreed. Its pattern depends only on the scope, so ranks that disagree on a call still meet.
//
// In shared memory it is a barrier, with the header in the slot. By messages, the ranks merge records:
// a verdict, and then each post behind a postHeader. Across hosts it is one of those on each host, then
// a merge among the hosts' first ranks, and a second opening on each host to hand the record on.

type postHeader struct{ member, size uint32 }

const (
	postHeaderSize = 8
	postOverhead   = postHeaderSize + 8 // with the padding that keeps the next one aligned
)

// The places in a slot where its second and third cache lines start. A flag precedes it.
const (
	secondLine = cacheLine - (contract.SlotSize - node.SlotRoom)
	thirdLine  = secondLine + cacheLine
)

// postStart returns where a post lies in its slot, or -1 if it takes the buffer. Unless it fits beside
// the flag, it keeps clear of that line, which pollers take away between two writes. If it can, it
// lies in the next, which the processor fetches with it.
func postStart(vector bool, size int) int {
	taken := headerSize
	if vector {
		taken += tallySize
	}
	switch {
	case taken+size <= secondLine:
		return taken
	case size <= cacheLine:
		return secondLine
	case thirdLine+size <= node.SlotRoom:
		return thirdLine
	}
	return -1
}

// reserve returns the place for this rank's post.
func (s *scope) reserve(a *attempt, size int) []byte {
	host := s.group.host
	a.size = uint32(size)
	if host.node == nil {
		return host.reserveInRecord(size)
	}
	if start := postStart(a.vector, size); start >= 0 {
		return host.node.Slot()[start:][:size]
	}
	return host.node.Buffer()[:size]
}

func (s *scope) reserveInRecord(size int) []byte {
	s.record = appendPost(slices.Grow(spare.Reuse(s.record), verdictSize)[:verdictSize], s.Self, size)
	return s.record[min(verdictSize+postHeaderSize, len(s.record)):][:size]
}

// reclaimSlot follows a long post in a slot. The other slot has no readers left, so its lines can come
// back from their caches while the caller works.
func (s *scope) reclaimSlot(a *attempt) {
	if size := int(a.size); s.node != nil && postStart(a.vector, size) == thirdLine {
		vec.PrefetchWrite(s.node.Slot()[thirdLine:][:size])
	}
}

// appendPost makes room for a post at the end of a record, unless it is empty.
func appendPost(record []byte, member, size int) []byte {
	if size == 0 {
		return record
	}
	at, end := len(record), len(record)+postHeaderSize+(size+7)&^7
	record = slices.Grow(record, end-at)[:end]
	*view[postHeader](record[at:]) = postHeader{uint32(member), uint32(size)}
	return record
}

// stage is how far an opening has come.
type stage uint8

const (
	prepared stage = iota // the post is written
	meeting               // the ranks of this host
	merging               // the records of the hosts, among their first ranks
	handing               // the merged record to the other ranks of this host
)

// open runs an opening, once the post has been written. If wait is false it never blocks, and the
// caller calls it again until it is over.
func (s *scope) open(ctx context.Context, wait bool, call *collective.Call, a *attempt) (over bool, err error) {
	if a.stage <= meeting {
		if over, err = s.group.host.meet(ctx, wait, a); s.lane == nil || !over || err != nil {
			return over, err
		}
	}
	return s.openAcrossHosts(ctx, wait, call, a)
}

// meet is open for one host.
func (s *scope) meet(ctx context.Context, wait bool, a *attempt) (over bool, err error) {
	if a.stage == prepared {
		s.arrive(a)
	}
	switch {
	case s.node == nil:
		return s.meetByMessages(ctx, wait)
	case wait:
		over, err = true, s.node.Wait(ctx, s.group.seq)
	default:
		over, err = s.node.Poll(ctx, s.group.seq)
	}
	if over && err == nil {
		s.readSlots(a)
	}
	return over, err
}

func (s *scope) meetByMessages(ctx context.Context, wait bool) (over bool, err error) {
	record, over, err := s.mergeRecordsOf(ctx, wait, &s.Group, nil)
	if over && err == nil {
		s.readRecord(record)
	}
	return over, err
}

// mergeRecordsOf merges this rank's record with those of a group's other members.
func (s *scope) mergeRecordsOf(ctx context.Context, wait bool, g *p2p.Group, reducing *collective.Call) (record []byte, over bool, err error) {
	return g.Merge(ctx, wait, s.record, func(ours, theirs []byte, earlier bool) []byte {
		s.record = mergeRecords(ours, theirs, earlier, reducing)
		return s.record
	})
}

func (a *attempt) tallyOrNil() *tally {
	if a.vector {
		return &a.tally
	}
	return nil
}

func (s *scope) arrive(a *attempt) {
	a.stage = meeting
	if s.node == nil {
		view[verdict](s.record).set(s.Ranks[s.Self], &a.header, a.tallyOrNil())
		return
	}
	slot := s.node.Slot()
	*view[header](slot) = a.header
	if a.vector {
		*view[tally](slot[headerSize:]) = a.tally
	}
	s.node.Arrive()
	s.verdict.set(s.Ranks[s.Self], &a.header, a.tallyOrNil()) // while the flag travels
}

// readSlots completes the verdict and sets the posts, after a barrier. This rank's own slot is not read,
// since it may have moved to a reader's cache.
func (s *scope) readSlots(a *attempt) {
	own, slots := a.words(), s.node.Slots()
	calls, sizes := own.differences(slots, s.Self)
	if calls != 0 || a.vector {
		s.judge(a, slots)
	}
	if start := postStart(a.vector, int(a.size)); sizes == 0 && start >= 0 {
		cut(s.posts, slots, start, start+int(a.size))
	} else {
		s.findPosts(a, slots)
	}
}

// judge adds the other members' headers to the verdict.
func (s *scope) judge(a *attempt, slots [][]byte) {
	for member, slot := range slots {
		var t *tally
		if a.vector {
			t = view[tally](slot[headerSize:])
		}
		switch h := view[header](slot); {
		case member == s.Self:
		case h.words().difference(a.words()) != 0:
			var other verdict
			other.set(s.Ranks[member], h, t)
			s.verdict.merge(&other)
		case a.vector:
			s.verdict.count(t)
		}
	}
}

// cut sets each post to the same bytes of its slot.
func cut(posts, slots [][]byte, lo, hi int) {
	posts = posts[:len(slots)]
	for member := range slots {
		posts[member] = slots[member][lo:hi:hi]
	}
}

// findPosts sets posts of any sizes.
func (s *scope) findPosts(a *attempt, slots [][]byte) {
	posts := s.posts[:len(slots)]
	for member, slot := range slots {
		size := int(a.size)
		if member != s.Self {
			size = int(view[header](slot).size)
		}
		if size == 0 {
			posts[member] = nil
		} else if start := postStart(a.vector, size); start >= 0 {
			posts[member] = slot[start : start+size]
		} else {
			posts[member] = s.node.BufferOf(member)[:size]
		}
	}
}

// mergeRecords returns the record of two sets of ranks. It reduces their single posts if reducing is set.
func mergeRecords(ours, theirs []byte, earlier bool, reducing *collective.Call) []byte {
	v, other := view[verdict](ours), *view[verdict](theirs)
	if earlier {
		*v, other = other, *v
	}
	v.merge(&other)
	switch {
	case !v.agreed():
		return ours[:verdictSize]
	case reducing != nil:
		sum := ours[verdictSize+postHeaderSize:][:reducing.Length]
		reducing.Reduce(sum, sum, theirs[verdictSize+postHeaderSize:][:reducing.Length])
		return ours
	}
	return append(ours, theirs[verdictSize:]...)
}

// readRecord sets the verdict and the posts.
func (s *scope) readRecord(record []byte) {
	s.verdict = *view[verdict](record)
	clear(s.posts)
	for rest := record[verdictSize:]; len(rest) > 0; {
		h := view[postHeader](rest)
		s.posts[h.member] = rest[postHeaderSize:][:h.size]
		rest = rest[postHeaderSize+(h.size+7)&^7:]
	}
}

// openAcrossHosts follows the opening of this host.
func (s *scope) openAcrossHosts(ctx context.Context, wait bool, call *collective.Call, a *attempt) (over bool, err error) {
	host := s.group.host
	var record []byte
	if host.Self == 0 && a.stage < handing {
		var reducing *collective.Call
		if a.plan.algorithm == Small && call.Length > 0 && s.placement.reducesOnTheWay(call.Pattern) {
			reducing = call
		}
		if a.stage < merging {
			a.stage = merging
			s.recordHost(reducing)
		}
		if record, over, err = s.mergeRecordsOf(ctx, wait, s.lane, reducing); !over || err != nil {
			return over, err
		}
	}
	if len(host.Ranks) > 1 {
		if a.stage < handing {
			a.stage, s.handover.stage = handing, prepared
			copy(s.reserve(&s.handover, len(record)), record)
		}
		if over, err = host.meet(ctx, wait, &s.handover); !over || err != nil {
			return over, err
		}
		record = host.posts[0]
	}
	s.readRecord(record)
	return true, nil
}

// recordHost sets record to that of this host.
func (s *scope) recordHost(reducing *collective.Call) {
	host := s.group.host
	s.record = slices.Grow(spare.Reuse(s.record), verdictSize)[:verdictSize]
	*view[verdict](s.record) = host.verdict
	switch {
	case !host.verdict.agreed():
	case reducing != nil:
		s.record = appendPost(s.record, 0, reducing.Length)
		reducing.Reduce(s.record[verdictSize+postHeaderSize:][:reducing.Length], host.posts...)
	default:
		for member, post := range host.posts {
			at := len(s.record) + postHeaderSize
			s.record = appendPost(s.record, host.Ranks[member], len(post))
			copy(s.record[min(at, len(s.record)):], post)
		}
	}
}

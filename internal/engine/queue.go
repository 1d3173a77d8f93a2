package engine

// Any, as a source or a tag, matches every one.
const Any = -1

// pattern is the source, as a world rank, and the tag of a message or a receive.
type pattern struct{ source, tag int32 }

func (p pattern) admits(message pattern) bool {
	return (p.source == message.source || p.source == Any) && (p.tag == message.tag || p.tag == Any)
}

// The views under which a queue can file an entry.
const (
	byBoth = iota
	bySource
	byTag
	views
)

func (p pattern) under(view int) pattern {
	switch view {
	case bySource:
		p.tag = Any
	case byTag:
		p.source = Any
	}
	return p
}

// entry is an item's place in a list.
type entry[T any] struct {
	prev, next *entry[T]
	item       *T // nil while it is in no list
	pattern    pattern
	filed      *[views]entry[T] // its places in a queue's indexes
}

type list[T any] struct{ first, last *entry[T] }

func (l *list[T]) push(e *entry[T], item *T) {
	e.prev, e.next, e.item = l.last, nil, item
	if l.last == nil {
		l.first = e
	} else {
		l.last.next = e
	}
	l.last = e
}

func (l *list[T]) remove(e *entry[T]) {
	if e.prev == nil {
		l.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next, e.item = nil, nil, nil
}

// items returns what is in the list now, for loops that change it.
func (l *list[T]) items() []*T {
	var all []*T
	for e := l.first; e != nil; e = e.next {
		all = append(all, e.item)
	}
	return all
}

// queue is a list that can find the oldest entry with a pattern in constant time.
// An entry is filed only when a search gets that far, and once for each view, so
// a program that receives in about the order sent never pays for a map.
type queue[T any] struct {
	list[T]
	index [views]struct {
		lists map[pattern]list[T]
		upTo  *entry[T] // this entry and all before it are filed
	}
}

func (q *queue[T]) remove(e *entry[T]) {
	if e.filed != nil {
		q.unfile(e)
	}
	q.list.remove(e)
}

func (q *queue[T]) unfile(e *entry[T]) {
	for view := range views {
		if e.filed[view].item == nil {
			continue
		}
		index, key := &q.index[view], e.pattern.under(view)
		l := index.lists[key]
		l.remove(&e.filed[view])
		if index.lists[key] = l; l.first == nil {
			delete(index.lists, key)
		}
		if index.upTo == e {
			index.upTo = e.prev
		}
		if index.upTo == nil {
			index.lists = nil // a map never shrinks
		}
	}
	e.filed = nil
}

// oldest returns the first item whose pattern, under view, is key.
func (q *queue[T]) oldest(view int, key pattern) *T {
	index := &q.index[view]
	for index.upTo != q.last {
		e := q.first
		if index.upTo != nil {
			e = index.upTo.next
		}
		if e.filed == nil {
			e.filed = new([views]entry[T])
		}
		if index.lists == nil {
			index.lists = map[pattern]list[T]{}
		}
		l := index.lists[e.pattern.under(view)]
		l.push(&e.filed[view], e.item)
		index.lists[e.pattern.under(view)], index.upTo = l, e
	}
	if first := index.lists[key].first; first != nil {
		return first.item
	}
	return nil
}

// mailbox holds what has not been matched.
type mailbox struct {
	posted  queue[Request]
	arrived queue[envelope]
}

// message returns the oldest message that a receive of p could take.
func (m *mailbox) message(p pattern) *envelope {
	e := m.arrived.first
	for n := 0; e != nil && n < shortScan; e, n = e.next, n+1 {
		if p.admits(e.pattern) {
			return e.item
		}
	}
	switch {
	case e == nil:
		return nil
	case p.source == Any:
		return m.arrived.oldest(byTag, p)
	case p.tag == Any:
		return m.arrived.oldest(bySource, p)
	}
	return m.arrived.oldest(byBoth, p)
}

// receive returns the oldest receive that could take a message of p.
func (m *mailbox) receive(p pattern) *Request {
	e := m.posted.first
	for n := 0; e != nil && n < shortScan; e, n = e.next, n+1 {
		if e.pattern.admits(p) {
			return e.item
		}
	}
	if e == nil {
		return nil
	}
	var oldest *Request
	for _, key := range [...]pattern{p, {p.source, Any}, {Any, p.tag}, {Any, Any}} {
		if r := m.posted.oldest(byBoth, key); r != nil && (oldest == nil || r.order < oldest.order) {
			oldest = r
		}
	}
	return oldest
}

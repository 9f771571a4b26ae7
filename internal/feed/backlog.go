package feed

import "unsafe"

// DefaultBacklogLimit is the number of bytes past which a backlog coalesces.
const DefaultBacklogLimit = 8 << 20

// A backlog queues one subscriber's changes. Up to its limit it keeps each one.
// From then until it has drained, it keeps one for each object.
type backlog struct {
	limit int64
	// keepDeletes keeps an object that came and went unseen, as one node.
	keepDeletes bool

	first, last *node
	length      int
	bytes       int64
	// open is set while coalescing. It has each live object's queued change.
	open      map[string]*node
	coalesced uint64
}

type node struct {
	Change
	// addFirst marks a delete or release that the subscriber must see added first.
	addFirst   bool
	prev, next *node
}

func (n *node) size() int64 {
	size := int(unsafe.Sizeof(*n))
	if n.Old != nil {
		size += n.Old.Size()
	}
	if n.New != nil {
		size += n.New.Size()
	}
	return int64(size)
}

func (b *backlog) push(change Change) {
	b.add(&node{Change: change})
	if b.open != nil || b.bytes <= b.limit {
		return
	}
	queued := b.first
	b.first, b.last, b.length, b.bytes, b.open = nil, nil, 0, 0, map[string]*node{}
	for queued != nil {
		n := queued
		queued, n.prev, n.next = n.next, nil, nil
		b.add(n)
	}
}

func (b *backlog) add(n *node) {
	if b.open != nil {
		key := n.Subject().Key()
		earlier := b.open[key]
		if n.New == nil {
			delete(b.open, key)
		} else if earlier == nil {
			b.open[key] = n
		}
		if earlier != nil {
			b.merge(earlier, n.Change)
			return
		}
	}
	if n.prev = b.last; b.last != nil {
		b.last.next = n
	} else {
		b.first = n
	}
	b.last = n
	b.length++
	b.bytes += n.size()
}

// merge folds a change into the queued add or update of the same object.
func (b *backlog) merge(earlier *node, later Change) {
	b.coalesced++
	unseen := earlier.Kind == Added
	if later.New == nil && unseen && (!b.keepDeletes || later.Kind == Released) {
		b.coalesced++
		b.unlink(earlier)
		return
	}
	b.bytes -= earlier.size()
	if later.New != nil {
		earlier.New = later.New
	} else {
		earlier.Change, earlier.addFirst = later, unseen
	}
	b.bytes += earlier.size()
}

func (b *backlog) pop() (Change, bool) {
	n := b.first
	if n == nil {
		return Change{}, false
	}
	if n.addFirst {
		n.addFirst = false
		return Change{Kind: Added, New: n.Old}, true
	}
	b.unlink(n)
	if b.first == nil {
		b.open = nil
	} else if key := n.Subject().Key(); b.open[key] == n {
		delete(b.open, key)
	}
	return n.Change, true
}

func (b *backlog) unlink(n *node) {
	if n.prev != nil {
		n.prev.next = n.next
	} else {
		b.first = n.next
	}
	if n.next != nil {
		n.next.prev = n.prev
	} else {
		b.last = n.prev
	}
	b.length--
	b.bytes -= n.size()
}

// keys returns the keys that have a change queued.
func (b *backlog) keys() map[string]bool {
	keys := make(map[string]bool, b.length)
	for n := b.first; n != nil; n = n.next {
		keys[n.Subject().Key()] = true
	}
	return keys
}

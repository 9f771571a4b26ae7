package engine

import (
	"context"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/mirror"
	"github.com/kubestow/kubestow/internal/table"
	"github.com/kubestow/kubestow/internal/wire"
)

// A source feeds one Part of a table. It is its mirror's Sink.
type source struct {
	ingester
	part Part
	// sole marks the only source that its table will ever have. It answers for
	// every key, also those that a transform or a direct write has made.
	sole   bool
	remote mirror.Remote
	mirror *mirror.Mirror
	stop   context.CancelFunc
	done   chan struct{}
}

func (s *source) owns(namespace string) bool { return s.sole || s.part.covers(namespace) }

// entries yields the source's share of rows, in key order.
func (s *source) entries(rows *table.Snapshot) iter.Seq[*table.Entry] {
	if !s.sole && s.part.Namespace != "" {
		return rows.WithPrefix(s.part.Namespace + "/")
	}
	return func(yield func(*table.Entry) bool) {
		for e := range rows.All() {
			if s.owns(e.Namespace()) && !yield(e) {
				return
			}
		}
	}
}

// Apply implements mirror.Sink.
func (s *source) Apply(event *wire.Event) {
	defer s.rest()
	// A server that is given no version starts its watch by adding what it has.
	it := s.prepare(&event.Object, s.table.Current().Rows, event.Type == watch.Added)
	s.table.write(func(tx *txn) {
		if it.unreadable == nil && s.transform != nil {
			tx.rows.Unmark(s.builder.Key(&event.Header))
		}
		switch {
		case event.Type == watch.Deleted:
			deleteReported(tx, it)
		case it.unreadable != nil:
			s.mark(tx, it)
		case it.unchanged:
			tx.rows.Unmark(it.entry.Key())
		default:
			tx.put(it.entry, func() string { return string(it.header.UID) })
		}
	})
}

func deleteReported(tx *txn, final item) {
	if final.unreadable != nil {
		if last := tx.remove(final.unreadable.Key); last != nil {
			tx.report(feed.Change{Kind: feed.Deleted, Old: last, Inferred: true})
		}
		return
	}
	last := tx.remove(final.entry.Key())
	switch {
	case last == nil:
	case areDifferent(tx.UID(last), string(final.header.UID)):
		tx.report(feed.Change{Kind: feed.Deleted, Old: last, Inferred: true, Recreated: true})
	default:
		tx.report(feed.Change{Kind: feed.Deleted, Old: final.entry})
	}
}

func (s *source) mark(tx *txn, it item) {
	if !tx.rows.Mark(it.unreadable) {
		return
	}
	tx.noteUnreadable(it.unreadable.Err)
	if it.suspect {
		s.mirror.Relist(health.RelistVerify)
	}
}

// BeginList implements mirror.Sink.
func (s *source) BeginList() mirror.List { return &pendingList{source: s} }

// A pendingList holds a list until it is complete. An unchanged object costs it
// one pointer.
type pendingList struct {
	*source
	listed     []*table.Entry
	unreadable []item
}

// Add implements mirror.List.
func (l *pendingList) Add(object *wire.Object) {
	if it := l.prepare(object, l.table.Current().Rows, true); it.unreadable != nil {
		l.unreadable = append(l.unreadable, it)
	} else {
		l.listed = append(l.listed, it.entry)
	}
}

// Commit implements mirror.List.
func (l *pendingList) Commit() (changes int) {
	l.rest()
	listed := lastOfEachKey(l.listed)
	unreadable := make(map[string]bool, len(l.unreadable))
	for _, it := range l.unreadable {
		unreadable[it.unreadable.Key] = true
	}
	changes = l.table.write(func(tx *txn) {
		before := tx.Current().Rows
		for u := range before.AllUnreadable() {
			if l.owns(u.Namespace()) && !unreadable[u.Key] {
				tx.rows.Unmark(u.Key)
			}
		}
		for _, e := range missing(l.entries(before), listed) {
			if !unreadable[e.Key()] {
				tx.report(feed.Change{Kind: feed.Deleted, Old: tx.remove(e.Key()), Inferred: true})
			}
		}
		for _, e := range listed {
			if before.Len() == 0 || tx.rows.Get(e.Key()) != e {
				tx.put(fresh(e), func() string { return tx.UID(e) })
			}
		}
		for _, it := range l.unreadable {
			l.mark(tx, it)
		}
	})
	l.listed, l.unreadable = nil, nil
	return changes
}

// fresh guards against an entry that was held when it was listed, and that a
// direct write has since dropped. The table takes each entry only once.
func fresh(e *table.Entry) *table.Entry {
	if decode.IsRetired(e) {
		return e.Clone()
	}
	return e
}

// lastOfEachKey sorts entries by key. Of those that share one, the last remains.
func lastOfEachKey(entries []*table.Entry) []*table.Entry {
	byKey := func(a, b *table.Entry) int { return strings.Compare(a.Key(), b.Key()) }
	if !slices.IsSortedFunc(entries, byKey) {
		slices.SortStableFunc(entries, byKey)
	}
	kept := entries[:0]
	for i, e := range entries {
		if i+1 == len(entries) || entries[i+1].Key() != e.Key() {
			kept = append(kept, e)
		}
	}
	return kept
}

// missing returns the held entries whose keys are not listed. Both are in key order.
func missing(held iter.Seq[*table.Entry], listed []*table.Entry) []*table.Entry {
	var gone []*table.Entry
	for e := range held {
		for len(listed) > 0 && listed[0].Key() < e.Key() {
			listed = listed[1:]
		}
		if len(listed) == 0 || listed[0].Key() != e.Key() {
			gone = append(gone, e)
		}
	}
	return gone
}

// release drops a stopped source's objects, which is no delete.
func (s *source) release(tx *txn) {
	before := tx.Current().Rows
	for u := range before.AllUnreadable() {
		if s.owns(u.Namespace()) {
			tx.rows.Unmark(u.Key)
		}
	}
	for e := range s.entries(before) {
		tx.report(feed.Change{Kind: feed.Released, Old: tx.remove(e.Key())})
	}
}

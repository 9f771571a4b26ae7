package engine

import (
	"context"
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubestow/kubestow/health"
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
	sole bool
	// version is that of the source's rows. The table's writer lock guards it.
	version  string
	remote   mirror.Remote
	mirror   *mirror.Mirror
	position *position // Nil unless the table has a Journal.
	saver    *saver    // Nil without a state folder.
	stop     context.CancelCauseFunc
	done     chan struct{}
}

func (s *source) owns(namespace string) bool { return s.sole || s.part.covers(namespace) }

func (s *source) selectObjects(options *metav1.ListOptions) {
	if s.part.Select != nil {
		s.part.Select(options)
	}
	if selector := s.table.Current().coverage.wanted.Selector(); selector != "" {
		options.ShardSelector = selector
	}
}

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
	if event.Type == watch.Bookmark {
		s.table.mu.Lock()
		defer s.table.mu.Unlock()
		s.version = string(event.Version)
		return
	}
	if !s.serves(s.table.Current().coverage, string(event.Namespace)) {
		return
	}
	defer s.rest()
	// A server that is given no version starts its watch by adding what it has.
	it := s.prepare(&event.Object, s.table.Current().Rows, event.Type == watch.Added)
	s.table.write(func(tx *txn) {
		if !s.serves(tx.coverage, string(event.Namespace)) {
			return // The shard was lost meanwhile.
		}
		s.version = string(event.Version)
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

// release drops the source's objects in the lost namespaces, which is no delete.
func (s *source) release(tx *txn, lost func(namespace string) bool) {
	before := tx.Current().Rows
	for u := range before.AllUnreadable() {
		if s.owns(u.Namespace()) && lost(u.Namespace()) {
			tx.rows.Unmark(u.Key)
		}
	}
	for e := range s.entries(before) {
		if lost(e.Namespace()) {
			tx.report(feed.Change{Kind: feed.Released, Old: tx.remove(e.Key())})
		}
	}
}

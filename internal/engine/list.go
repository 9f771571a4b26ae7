package engine

import (
	"iter"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/mirror"
	"github.com/kubestow/kubestow/internal/shard"
	"github.com/kubestow/kubestow/internal/table"
	"github.com/kubestow/kubestow/internal/wire"
)

// BeginList implements mirror.Sink.
func (s *source) BeginList(options *metav1.ListOptions) mirror.List {
	return &pendingList{source: s, share: s.shareListedBy(options.ShardSelector)}
}

// A pendingList holds a list until it is complete. An unchanged object costs it
// one pointer.
type pendingList struct {
	*source
	share      *shard.Share
	listed     []*table.Entry
	unreadable []item
}

// Add implements mirror.List.
func (l *pendingList) Add(object *wire.Object) {
	if l.share != nil && !l.share.Has(string(object.Namespace)) {
		return
	}
	if it := l.prepare(object, l.table.Current().Rows, true); it.unreadable != nil {
		l.unreadable = append(l.unreadable, it)
	} else {
		l.listed = append(l.listed, it.entry)
	}
}

// Commit implements mirror.List.
func (l *pendingList) Commit(version string) (changes int) {
	l.rest()
	listed := lastOfEachKey(l.listed)
	unreadable := make(map[string]bool, len(l.unreadable))
	for _, it := range l.unreadable {
		unreadable[it.unreadable.Key] = true
	}
	changes = l.table.write(func(tx *txn) {
		if serving := l.startServing(tx, l.share); serving != l.share {
			listed = slices.DeleteFunc(listed, func(e *table.Entry) bool { return !serving.Has(e.Namespace()) })
			l.unreadable = slices.DeleteFunc(l.unreadable, func(it item) bool { return !serving.Has(it.unreadable.Namespace()) })
		}
		l.version = version
		l.markSynced(tx)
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
		if l.position != nil && !l.position.joined {
			l.position.join(tx, listed, unreadable)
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

func byKey(a, b *table.Entry) int { return strings.Compare(a.Key(), b.Key()) }

// lastOfEachKey sorts entries by key. Of those that share one, the last remains.
func lastOfEachKey(entries []*table.Entry) []*table.Entry {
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

// markSynced lets those who are told of a late source's objects read them too. For
// the table's first sync that is left to settle, when the mirror has its version.
func (s *source) markSynced(tx *txn) {
	if isClosed(tx.synced) && !tx.coverage.find(s.part.Namespace).synced {
		tx.coverage = tx.coverage.with(func(c *coverage) {
			c.standings = slices.Clone(c.standings)
			c.find(s.part.Namespace).synced = true
		})
	}
}

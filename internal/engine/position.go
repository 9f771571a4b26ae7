package engine

import (
	"maps"
	"slices"

	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/table"
)

// A position is how far the Journal's reader had got in one source's objects, until
// the source's first list takes it from there.
type position struct {
	joined bool
	// seen is nil at a cold start. It advances as changes are added to catchUp.
	seen    map[string]*table.Entry
	catchUp []feed.Change
}

// advance queues the changes that take the reader to a state of a key, or to none.
func (p *position) advance(t *Table, key string, next *table.Entry) {
	last := p.seen[key]
	switch {
	case last == next || last != nil && next != nil && t.areEqual(last, next):
		return
	case next == nil:
		p.catchUp = append(p.catchUp, feed.Change{Kind: feed.Deleted, Old: last, Inferred: true})
		delete(p.seen, key)
		return
	}
	p.catchUp = t.appendChanges(p.catchUp, last, next, func() string { return t.UID(next) })
	p.seen[key] = next
}

// join tells the Journal how to get from the position to a source's first list.
func (p *position) join(tx *txn, listed []*table.Entry, unreadable map[string]bool) {
	if p.seen == nil {
		p.catchUp = make([]feed.Change, len(listed))
		for i, e := range listed {
			p.catchUp[i] = feed.Change{Kind: feed.Added, New: e, Initial: true}
		}
	} else {
		gone := maps.Clone(p.seen)
		for _, e := range listed {
			delete(gone, e.Key())
		}
		for _, key := range slices.Sorted(maps.Keys(gone)) {
			if unreadable[key] {
				// It stays as its last good state, so that there is no false delete.
				tx.rows.Put(gone[key])
				tx.report(feed.Change{Kind: feed.Added, New: gone[key]})
			} else {
				p.advance(tx.Table, key, nil)
			}
		}
		for _, e := range listed {
			p.advance(tx.Table, e.Key(), e)
		}
	}
	tx.catchUp = append([]feed.Change{}, p.catchUp...)
	*p = position{joined: true}
}

// areEqual reports whether two entries hold the same content.
func (t *Table) areEqual(a, b *table.Entry) bool {
	if !a.IsPacked() || !b.IsPacked() {
		return sameValue(t.View().PeekCopy(a), t.View().PeekCopy(b))
	}
	return t.codec.SameBlobs(a.Blob(), b.Blob())
}

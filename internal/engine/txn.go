package engine

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
)

// A txn gathers the changes of one write.
type txn struct {
	*Table
	changes []feed.Change
	// catchUp is what the Journal is told in place of changes, if it is set.
	catchUp []feed.Change
	count   int
	quiet   bool // Whether subscribers are told nothing.
}

func (tx *txn) report(change feed.Change) {
	tx.count++
	if !tx.quiet {
		tx.changes = append(tx.changes, change)
	}
}

func (tx *txn) journalChanges() []feed.Change {
	if tx.catchUp != nil {
		return tx.catchUp
	}
	return tx.changes
}

// put stores the next state of an object. With another UID it is another object.
func (tx *txn) put(e *table.Entry, uid func() string) {
	tx.rows.Unmark(e.Key())
	old := tx.rows.Put(e)
	if old != nil {
		tx.objects.Retire(old, e)
	}
	var changes [2]feed.Change
	for _, change := range tx.appendChanges(changes[:0], old, e, uid) {
		tx.report(change)
	}
}

// appendChanges appends what leads from old, which may be nil, to e.
func (t *Table) appendChanges(changes []feed.Change, old, e *table.Entry, uid func() string) []feed.Change {
	if old != nil && !areDifferent(t.UID(old), uid()) {
		return append(changes, feed.Change{Kind: feed.Updated, Old: old, New: e})
	}
	if old != nil {
		changes = append(changes, feed.Change{Kind: feed.Deleted, Old: old, Inferred: true, Recreated: true})
	}
	return append(changes, feed.Change{Kind: feed.Added, New: e})
}

// areDifferent reports whether two UIDs prove two objects. Fakes often have none.
func areDifferent(a, b string) bool { return a != b && a != "" && b != "" }

// remove drops a key, and returns its entry, if it had one.
func (tx *txn) remove(key string) *table.Entry {
	tx.rows.Unmark(key)
	old := tx.rows.Delete(key)
	if old != nil {
		tx.objects.Retire(old, nil)
	}
	return old
}

// Put stores a Go value under a key, as a write to a client-go store does: no
// subscriber is told, and the server's next word on that key replaces it.
func (t *Table) Put(key string, value any) {
	e := plainEntry(new(table.Builder), key, value)
	t.write(func(tx *txn) { tx.store(e) })
}

// Delete is the counterpart of Put.
func (t *Table) Delete(key string) {
	t.write(func(tx *txn) { tx.remove(key) })
}

// Replace is Put for the whole content, in one step.
func (t *Table) Replace(values map[string]any) {
	builder := new(table.Builder)
	t.write(func(tx *txn) {
		for e := range t.Current().Rows.All() {
			if _, kept := values[e.Key()]; !kept {
				tx.remove(e.Key())
			}
		}
		for key, value := range values {
			tx.store(plainEntry(builder, key, value))
		}
	})
}

func (tx *txn) store(e *table.Entry) {
	tx.rows.Unmark(e.Key())
	if old := tx.rows.Put(e); old != nil {
		tx.objects.Retire(old, nil)
	}
}

func plainEntry(builder *table.Builder, key string, value any) *table.Entry {
	var header scan.Header
	if accessor, err := meta.Accessor(value); err == nil {
		header.SetFrom(accessor)
	}
	return builder.Plain(key, &header, value, decode.SizeOf(value))
}

package checkpoint

import (
	"maps"
	"slices"

	"github.com/kubestow/kubestow/internal/collection"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/table"
)

// A position is how far the loop of an earlier run had got in some objects. It stays in
// each file that is saved, until the journal has the changes that lead on from it.
type position struct {
	seen map[string]state // What the loop had finished with.
	// The loop may have been given these too: offered were queued at the save, and
	// logged came after it.
	offered, logged []state
	// doubted says that the loop may know other states than these, so that it needs an
	// add for every object.
	doubted bool
}

func (p *position) include(other *position) {
	maps.Copy(p.seen, other.seen)
	p.offered, p.logged = append(p.offered, other.offered...), append(p.logged, other.logged...)
	p.doubted = p.doubted || other.doubted
}

// A catchUp gathers the changes that lead on from a position, which it uses up.
type catchUp struct {
	*position
	codec   *decode.Codec
	rows    *table.Snapshot // The present, or nil if no source has these objects.
	changes []feed.Change
}

// present returns what the server has under a key. If that is unreadable, and is the object
// that the loop has got to, the loop's state stands for it.
func (c *catchUp) present(key string) state {
	if c.rows == nil {
		return state{}
	}
	if u, last := c.rows.Unreadable(key), c.seen[key]; u != nil && last.Entry != nil && u.UID() == c.codec.UID(last.Entry) {
		return last
	}
	return state{Entry: c.rows.Get(key)}
}

// advance takes the loop to a state of a key, or to none.
func (c *catchUp) advance(key string, next state) {
	last, first := c.seen[key], len(c.changes)
	switch {
	case c.isSame(last, next):
	case next.Entry == nil:
		c.changes = append(c.changes, feed.Change{Kind: feed.Deleted, Old: last.Entry, Inferred: true})
	default:
		c.changes = collection.AppendChanges(c.changes, c.codec, last.Entry, next.Entry)
	}
	for i := first; i < len(c.changes); i++ {
		change := &c.changes[i]
		change.MetadataOnly = change.Old != nil && last.metadataOnly || change.New != nil && next.metadataOnly
	}
	if c.seen[key] = next; next.Entry == nil {
		delete(c.seen, key)
	}
}

func (c *catchUp) isSame(a, b state) bool {
	switch {
	case a.Entry == b.Entry || a.Entry == nil || b.Entry == nil:
		return a.Entry == b.Entry
	case a.metadataOnly || b.metadataOnly:
		x, y := c.codec.Metadata(a.Entry), c.codec.Metadata(b.Entry)
		return x.UID == y.UID && x.ResourceVersion == y.ResourceVersion && x.ResourceVersion != ""
	}
	return c.codec.Equal(a.Entry, b.Entry)
}

func isSameObject(codec *decode.Codec, a, b *table.Entry) bool {
	return a != nil && b != nil && (a == b || !codec.IsRecreated(a, b))
}

// repeat goes through all that the loop may have been given, so that each object among
// it that has gone gets its delete. Where the present has the full object, that is better
// than its metadata.
func (c *catchUp) repeat(events []event) {
	for _, s := range c.offered {
		if !s.metadataOnly || !isSameObject(c.codec, s.Entry, c.present(s.Key()).Entry) {
			c.advance(s.Key(), s)
		}
	}
	for _, e := range events {
		switch key := e.Key(); {
		case !e.isDelete:
			c.advance(key, state{Entry: e.Entry})
		case isSameObject(c.codec, c.seen[key].Entry, e.Entry):
			c.changes = append(c.changes, feed.Change{Kind: feed.Deleted, Old: e.Entry})
			delete(c.seen, key)
		default:
			c.advance(key, state{})
		}
	}
	if len(c.logged) == 0 {
		return
	}
	type object struct{ key, uid string }
	repeated := map[object]bool{}
	for _, change := range c.changes {
		repeated[object{change.Subject().Key(), c.codec.UID(change.Subject())}] = true
	}
	for _, s := range c.logged {
		key := s.Key()
		switch last, now := c.seen[key].Entry, c.present(key); {
		case isSameObject(c.codec, last, s.Entry) || repeated[object{key, c.codec.UID(s.Entry)}]:
		case isSameObject(c.codec, last, now.Entry): // A restore has undone the add, or a crash has left an old log.
			c.seen[key] = s
			c.advance(key, now)
		case !s.metadataOnly || !isSameObject(c.codec, s.Entry, now.Entry):
			c.advance(key, s)
		}
	}
}

// collapse is repeat for a doubted position. It leaves one state for each key, and gives
// no change but the deletes of the objects that these have replaced.
func (c *catchUp) collapse() {
	for _, s := range slices.Concat(c.offered, c.logged) {
		key := s.Key()
		if last := c.seen[key]; !isSameObject(c.codec, last.Entry, s.Entry) {
			if isSameObject(c.codec, last.Entry, c.present(key).Entry) {
				c.seen[key], s = s, last
			}
			c.advance(key, state{})
		}
		c.seen[key] = s
	}
}

// join returns the changes that lead from the source's position to its first rows.
func (s *Source) join(rows *table.Snapshot) []feed.Change {
	w := s.watch
	c := catchUp{codec: w.config.Codec, rows: rows, position: &position{seen: map[string]state{}, doubted: s.doubted}}
	namespaces := []string{s.Namespace}
	if s.Part.Namespace == "" {
		namespaces = slices.Sorted(maps.Keys(w.saved.positions))
	}
	isNew := true
	for _, namespace := range namespaces {
		if p := w.saved.positions[namespace]; p != nil && s.Part.Has(namespace) {
			c.include(p)
			delete(w.saved.positions, namespace)
			isNew = false
		}
	}
	if c.doubted {
		c.collapse()
	} else {
		c.repeat(s.replayed)
	}
	s.replayed = nil

	var gone []string
	for key, last := range c.seen {
		switch e := rows.Get(key); {
		case e == nil && rows.Unreadable(key) != nil:
			s.unreadable, w.waiting[s] = append(s.unreadable, key), struct{}{}
			p := w.saved.positionOf(last.Namespace())
			p.seen[key] = last
		case e == nil || c.doubted && !isSameObject(c.codec, last.Entry, e):
			gone = append(gone, key)
		}
	}
	slices.Sort(gone)
	for _, key := range gone {
		c.advance(key, state{})
	}
	for e := range s.Part.Entries(rows) {
		if isNew || c.doubted {
			c.changes = append(c.changes, feed.Change{Kind: feed.Added, New: e, Initial: true})
		} else {
			c.advance(e.Key(), state{Entry: e})
		}
	}
	return c.changes
}

// joinReadable finishes join for the objects that were unreadable then, and no longer are.
func (s *Source) joinReadable(rows *table.Snapshot, changes []feed.Change) []feed.Change {
	w := s.watch
	s.unreadable = slices.DeleteFunc(s.unreadable, func(key string) bool {
		if rows.Unreadable(key) != nil {
			return false
		}
		for namespace, p := range w.saved.positions {
			if p.seen[key].Entry == nil {
				continue
			}
			c := catchUp{position: p, codec: w.config.Codec}
			c.changes = slices.DeleteFunc(slices.Clone(changes), func(change feed.Change) bool { return change.New != nil && change.New.Key() == key })
			c.advance(key, state{Entry: rows.Get(key)})
			if delete(p.seen, key); len(p.seen) == 0 {
				delete(w.saved.positions, namespace)
			}
			changes = c.changes
		}
		return true
	})
	if len(s.unreadable) == 0 {
		delete(w.waiting, s)
	}
	return changes
}

package table

import (
	"iter"
	"strings"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/scan"
)

// An Unreadable marks an object whose present state cannot be decoded. Its last
// good state, if it had one, stays in the table under the same key.
type Unreadable struct {
	Key   string
	Err   *health.Error
	group *Group
	uid   string
}

// Unreadable returns the mark for an object.
func (b *Builder) Unreadable(h *scan.Header, err *health.Error) *Unreadable {
	return &Unreadable{Key: strings.Clone(b.Key(h)), Err: err, group: b.groupOf(h, nil), uid: string(h.UID)}
}

// Namespace returns the object's namespace.
func (u *Unreadable) Namespace() string { return u.group.Namespace() }

// Mark records an unreadable object, and reports whether its key was unmarked.
func (t *Table) Mark(u *Unreadable) bool {
	_, replaced := t.unreadable.put(u)
	return !replaced
}

// Unmark forgets that a key is unreadable.
func (t *Table) Unmark(key string) {
	if t.unreadable.current().len() > 0 {
		t.unreadable.remove(&Unreadable{Key: key})
	}
}

// UnreadableCount returns the number of marks.
func (s *Snapshot) UnreadableCount() int { return s.unreadable.len() }

// Unreadable returns the mark of a key, or nil.
func (s *Snapshot) Unreadable(key string) *Unreadable {
	if s.unreadable.len() == 0 {
		return nil
	}
	return s.unreadable.get(&Unreadable{Key: key})
}

// AllUnreadable yields the marks in key order.
func (s *Snapshot) AllUnreadable() iter.Seq[*Unreadable] { return s.unreadable.all }

// FirstUnreadable returns the mark of an object that q may cover, as it is now or
// as it last was, or nil. What a caller's index would say of it is unknown.
func (s *Snapshot) FirstUnreadable(q Query) *Unreadable {
	for u := range s.unreadable.all {
		if q.matchesGroup(u.group) && (q.UID == "" || q.UID == u.uid) {
			return u
		}
		if last := s.Get(u.Key); last != nil && q.matchesGroup(last.group) && s.matchesUID(&q, last) {
			return u
		}
	}
	return nil
}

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
	// anyLabels is set where only the namespace of the group is known to hold.
	anyLabels bool
}

// Unreadable returns the mark for an object.
func (b *Builder) Unreadable(h *scan.Header, err *health.Error) *Unreadable {
	return &Unreadable{Key: strings.Clone(b.Key(h)), Err: err, group: b.groupOf(h, nil), uid: string(h.UID)}
}

// NewUnreadable returns the mark for a value that could not be computed. It would have had
// the group's namespace and, if inheritsLabels is set, its labels and owners too.
func NewUnreadable(key string, err *health.Error, group *Group, inheritsLabels bool) *Unreadable {
	return &Unreadable{Key: key, Err: err, group: group, anyLabels: !inheritsLabels}
}

// Group returns the object's namespace, labels and owners, and whether it knows them all.
func (u *Unreadable) Group() (_ *Group, complete bool) { return u.group, !u.anyLabels }

// Namespace returns the object's namespace.
func (u *Unreadable) Namespace() string { return u.group.Namespace() }

// UID returns the object's UID, if that is known.
func (u *Unreadable) UID() string { return u.uid }

// Mark records an unreadable object, and reports whether its key was unmarked.
func (t *Table) Mark(u *Unreadable) bool {
	_, replaced := t.unreadable.put(u)
	return !replaced
}

// Unmark forgets that a key is unreadable.
func (t *Table) Unmark(key string) {
	if marks := t.unreadable.current(); marks.len() > 0 && marks.get(&Unreadable{Key: key}) != nil {
		t.unreadable.remove(&Unreadable{Key: key})
	}
}

// WithoutMarks returns the same entries, with none marked.
func (s *Snapshot) WithoutMarks() *Snapshot {
	if s.unreadable.len() == 0 {
		return s
	}
	other := &Snapshot{byKey: s.byKey, indexes: s.indexes, plain: s.plain, otherKeys: s.otherKeys}
	s.byGroup.copyTo(&other.byGroup)
	s.byUID.copyTo(&other.byUID)
	return other
}

// MarkedSince yields the keys that are marked in only one of s and an earlier snapshot.
func (s *Snapshot) MarkedSince(earlier *Snapshot) iter.Seq[string] {
	return func(yield func(string) bool) {
		if s.unreadable == earlier.unreadable {
			return
		}
		for _, pair := range [...][2]*Snapshot{{s, earlier}, {earlier, s}} {
			for u := range pair[0].unreadable.all {
				if pair[1].Unreadable(u.Key) == nil && !yield(u.Key) {
					return
				}
			}
		}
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
		if u.anyLabels && (q.Namespace == "" || q.Namespace == u.Namespace()) || q.matchesGroup(u.group) && (q.UID == "" || q.UID == u.uid) {
			return u
		}
		if last := s.Get(u.Key); last != nil && q.matchesGroup(last.group) && s.matchesUID(&q, last) {
			return u
		}
	}
	return nil
}

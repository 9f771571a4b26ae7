package engine

import (
	"iter"
	"slices"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/table"
)

// A State is a table at one moment: its rows, and what they can answer for.
type State struct {
	// Rows has the last good state of each object. Read it directly only where no
	// error can be returned.
	Rows     *table.Snapshot
	coverage *coverage
	table    *Table
	number   uint64 // It rises with each state.
}

// Resource names the resource, as in "deployments.apps".
func (s *State) Resource() string { return s.coverage.resource }

// IsClusterScoped reports whether the resource has no namespaces.
func (s *State) IsClusterScoped() bool { return s.coverage.clusterScoped }

// Check returns why s cannot answer for a namespace, or for all if that is empty.
// The error is a *health.Error or ErrPending.
func (s *State) Check(namespace string) error { return s.coverage.check(namespace) }

// Get returns the entry of a key in a namespace, or nil if there is no such object.
func (s *State) Get(namespace, key string) (*table.Entry, error) {
	if err := s.coverage.check(namespace); err != nil {
		return nil, err
	}
	if u := s.Rows.Unreadable(key); u != nil {
		return nil, u.Err
	}
	// What is hot belongs to the present state, so that is checked afterwards.
	if e := s.table.objects.Hot(key); e != nil && s.table.Current() == s {
		return e, nil
	}
	return s.Rows.Get(key), nil
}

// Find yields the entries that match q, in key order. It fails if an unreadable
// object or a failing namespace may belong among them, unless those are to be
// skipped, by this call or by the Engine's settings.
func (s *State) Find(q table.Query, skipUnreadable bool) (iter.Seq[*table.Entry], error) {
	skipUnreadable = skipUnreadable || s.table.engine.config.SkipUnreadable
	if err := s.coverage.check(q.Namespace); err != nil {
		// One failing namespace among several can be skipped. The only one cannot.
		if !skipUnreadable || q.Namespace != "" || !s.coverage.isServing() || health.CauseOf(err) == "" {
			return nil, err
		}
	}
	if q.UID != "" {
		q.UIDOf = s.table.UID
	}
	found := s.Rows.Find(q)
	if s.Rows.UnreadableCount() == 0 {
		return found, nil
	}
	if skipUnreadable {
		return s.readable(found), nil
	}
	if u := s.Rows.FirstUnreadable(q); u != nil {
		return nil, u.Err
	}
	return found, nil
}

func (s *State) readable(entries iter.Seq[*table.Entry]) iter.Seq[*table.Entry] {
	return func(yield func(*table.Entry) bool) {
		for e := range entries {
			if s.Rows.Unreadable(e.Key()) == nil && !yield(e) {
				return
			}
		}
	}
}

// lacksObjects reports whether a source has never listed, or an unreadable object
// has no last good state.
func (s *State) lacksObjects() bool {
	if slices.ContainsFunc(s.coverage.standings, func(s standing) bool { return !s.synced }) {
		return true
	}
	for u := range s.Rows.AllUnreadable() {
		if s.Rows.Get(u.Key) == nil {
			return true
		}
	}
	return false
}

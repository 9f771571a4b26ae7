package engine

import "github.com/kubestow/kubestow/internal/table"

// The methods below make a source a writes.Observer.

func (s *source) Attached() { s.table.tracksWrites.Store(true) }

func (s *source) Covers(namespace string) bool {
	return namespace == "" || s.part.covers(namespace) && s.table.Current().coverage.wanted.Has(namespace)
}

func (s *source) HeldUID(namespace, name string) string {
	if e := s.table.Current().Rows.Get(table.Key(namespace, name)); e != nil {
		return s.table.UID(e)
	}
	return ""
}

func (s *source) Expect(version string) { s.mirror.Expect(version) }

func (s *source) ExpectGone(namespace, name, uid string) {
	if status := s.mirror.Status(); status.LabelSelector != "" || status.FieldSelector != "" {
		// Its absence would prove nothing: it may have left the selector, and come
		// back before the delete.
		s.mirror.Expect("")
		return
	}
	s.mirror.ExpectSign(func() bool { return s.HeldUID(namespace, name) != uid })
}

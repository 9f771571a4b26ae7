package feed

import (
	"iter"

	"github.com/kubestow/kubestow/internal/notify"
)

// LargeBacklog is the number of bytes from which a backlog is worth a line in the log.
const LargeBacklog = 8 << 20

// Pop takes the next change, if there is one. It is for a subscriber that does not Run.
func (s *Subscription) Pop() (Change, bool) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if s.backlog != nil {
		change := s.backlog.pop()
		if s.backlog.length == 0 {
			s.backlog, s.logged = nil, 0
		}
		return change, true
	}
	r := s.cursor
	if r == nil || r.next == nil {
		return Change{}, false
	}
	if s.moveTo(r.next); r.next.next == nil {
		s.logged = 0
	}
	return r.Change, true
}

// Wake returns a channel that has a token whenever Pop may have a change.
func (s *Subscription) Wake() <-chan struct{} { return s.wake }

// Pending yields the changes that the subscriber has yet to take. The loop must not
// call into the Feed.
func (s *Subscription) Pending() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		s.feed.mu.Lock()
		defer s.feed.mu.Unlock()
		s.pending(yield)
	}
}

// The methods below need the Feed's lock.

func (s *Subscription) pending(yield func(Change) bool) {
	if s.backlog != nil {
		for n := s.backlog.first; n != nil && yield(n.Change); n = n.next {
		}
		return
	}
	for r := s.cursor; r != nil && r.next != nil && yield(r.Change); r = r.next {
	}
}

func (s *Subscription) moveTo(r *record) {
	if s.cursor != r && r == s.feed.end {
		if s.feed.behind--; s.feed.behind == 0 {
			s.feed.resetMeter()
		}
	}
	s.cursor = r
	s.inLog.at.Store(r.number)
}

func (s *Subscription) lag() (changes int, bytes int64) {
	switch {
	case s.backlog != nil:
		return s.backlog.length, s.backlog.bytes
	case s.cursor == nil:
		return 0, 0
	}
	return int(s.feed.end.number - s.cursor.number), s.feed.end.offset - s.cursor.offset
}

// published is told that the log has grown. It returns what is to be logged, or nil.
func (s *Subscription) published() (log func()) {
	notify.Wake(s.wake)
	changes, bytes := s.lag()
	// One large relist must not cut down the deletes of a subscriber that keeps up.
	wasBehind := s.backlog != nil
	if limit := s.options.BacklogLimit; limit > 0 && (wasBehind || bytes > limit) {
		if !wasBehind {
			s.backlog = &backlog{open: map[string]*node{}}
		}
		for r := s.cursor; r.next != nil; r = r.next {
			change, size := r.Change, r.next.offset-r.offset
			if wasBehind && s.backlog.bytes > limit {
				change, size = s.feed.cutDown(change, size)
			}
			if s.backlog.push(change, size) {
				s.merged++
			}
		}
		s.moveTo(s.feed.end)
		return nil
	}
	if bytes <= max(LargeBacklog, 2*s.logged) {
		return nil
	}
	s.logged = bytes
	return func() {
		s.options.Log.Info("A subscriber is far behind, and its backlog grows", "subscriber", s.options.Name, "changes", changes, "bytes", bytes)
	}
}

// cutDown keeps only the metadata of an object that is gone.
func (f *Feed) cutDown(change Change, size int64) (Change, int64) {
	if change.New != nil || change.Old == nil || f.MetadataOf == nil {
		return change, size
	}
	if metadata := CutDown(change.Old, size, f.MetadataOf); metadata != nil {
		change.Old, change.MetadataOnly, size = metadata, true, nodeSize+int64(metadata.Size())
	}
	return change, size
}

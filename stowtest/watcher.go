package stowtest

import (
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// Everything in this file needs Server.mu.

// event is what a watch has yet to send.
type event struct {
	typ      watch.EventType
	revision int64
	object   *object // nil in a bookmark
	queued   time.Time
}

type ending int

const (
	notEnding ending = iota
	afterBacklog
	tooSlow
	atOnce
)

// watcher is the state that a watch's handler shares with writers and faults.
type watcher struct {
	*request
	limit int // of the backlog
	wake  chan struct{}

	filter  filter
	started bool
	after   int64 // Changes up to this revision are not sent.
	backlog []event
	ending  ending
}

func (w *watcher) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watcher) end(how ending) {
	w.ending = max(w.ending, how)
	w.signal()
}

// offer queues c as it looks through the watch's selectors.
func (w *watcher) offer(c change) {
	if c.revision <= w.after {
		return
	}
	switch was, is := w.filter.matches(c.before), w.filter.matches(c.after); {
	case was && is:
		w.push(watch.Modified, c.revision, c.after)
	case is:
		w.push(watch.Added, c.revision, c.after)
	case was:
		w.push(watch.Deleted, c.revision, c.before)
	}
}

func (w *watcher) push(typ watch.EventType, revision int64, o *object) {
	switch {
	case w.ending != notEnding:
	case len(w.backlog) >= w.limit:
		w.backlog = nil
		w.end(tooSlow)
	default:
		w.backlog = append(w.backlog, event{typ: typ, revision: revision, object: o, queued: time.Now()})
		w.signal()
	}
}

// pop returns the next event if faults let it go now. If only time holds it
// back, due is when to ask again.
func (w *watcher) pop() (e event, due time.Time, ok bool) {
	if len(w.backlog) == 0 || w.fault(holdEvents) != nil {
		return e, due, false
	}
	e = w.backlog[0]
	if lag := w.lag(); lag != nil && e.revision > lag.revision {
		return e, due, false
	}
	if in := w.fault(delayEvents); in != nil && time.Since(e.queued) < in.duration {
		return e, e.queued.Add(in.duration), false
	}
	w.backlog[0] = event{}
	w.backlog = w.backlog[1:]
	return e, due, true
}

// CloseWatches cleanly ends the open watches that match, as a timeout does,
// and drops what they had not yet sent. [Truncate] ends them in mid-frame.
func (s *Server) CloseWatches(m Match) {
	m.check()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watches {
		if m.matches(w.Request) {
			w.end(atOnce)
		}
	}
}

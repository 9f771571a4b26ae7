package informer

import (
	"container/list"
	"slices"
	"strings"
	"sync"

	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/table"
)

// maxReleasedBytes bounds the packed objects that a handler remembers from namespaces
// that are no longer held. Past it, large objects are cut down to their metadata. Once
// none is left, namespaces are forgotten. Both start with what left first, so that all
// handlers keep the same objects alive.
const maxReleasedBytes = 64 << 20

// A lastState is what a handler last saw of an object.
type lastState struct {
	*table.Entry
	metadataOnly bool
	inLarge      *list.Element
}

// released holds the last state that a handler saw of each released object. A handler
// has only OnDelete, which would be false, so it hears nothing until the namespace
// returns. Then it is told the difference. It is safe for concurrent use.
type released struct {
	// metadataOf cuts an object down, or returns nil.
	metadataOf func(*table.Entry) *table.Entry

	mu         sync.Mutex
	namespaces []string // In the order in which they left.
	entries    map[string]map[string]lastState
	large      list.List // The entries that may yet be cut down, in that order too.
	bytes      int
}

func (r *Registration) release(e *table.Entry) {
	if h, ok := r.handler.(consistencyHandler); ok {
		r.removePendingDelete(h, e)
	}
	for _, namespace := range r.released.add(e) {
		r.options.Log.Info("Too much is released to remember it all, so a handler will not hear of what is deleted meanwhile",
			"handler", r.options.Name, "namespace", namespace)
	}
}

// add returns the namespaces that it has forgotten to make room.
func (r *released) add(e *table.Entry) (forgotten []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	namespace := e.Namespace()
	if r.entries[namespace] == nil {
		if r.entries == nil {
			r.entries = map[string]map[string]lastState{}
		}
		r.entries[namespace], r.namespaces = map[string]lastState{}, append(r.namespaces, namespace)
	}
	r.put(lastState{Entry: e})
	r.cutDown()
	for r.bytes > maxReleasedBytes && len(r.namespaces) > 0 {
		forgotten = append(forgotten, r.namespaces[0])
		for _, last := range r.entries[r.namespaces[0]] {
			r.remove(last.Entry)
		}
	}
	return forgotten
}

// put needs the lock, and a map for the namespace.
func (r *released) put(last lastState) {
	entries := r.entries[last.Namespace()]
	if replaced := entries[last.Key()]; replaced.Entry != nil {
		r.uncount(replaced)
	}
	if !last.metadataOnly && last.Size() > feed.SmallObject {
		last.inLarge = r.large.PushBack(last.Entry)
	}
	entries[last.Key()], r.bytes = last, r.bytes+last.Size()
}

// uncount needs the lock.
func (r *released) uncount(last lastState) {
	if r.bytes -= last.Size(); last.inLarge != nil {
		r.large.Remove(last.inLarge)
	}
}

// cutDown needs the lock.
func (r *released) cutDown() {
	for r.bytes > maxReleasedBytes && r.large.Len() > 0 {
		e := r.large.Remove(r.large.Front()).(*table.Entry)
		if metadata := feed.CutDown(e, int64(e.Size()), r.metadataOf); metadata != nil {
			r.put(lastState{Entry: metadata, metadataOnly: true})
		}
	}
}

// take removes and returns the last state of e's object, which has no Entry if there is none.
func (r *released) take(e *table.Entry) lastState {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.entries[e.Namespace()][e.Key()]
	if last.Entry != nil {
		r.remove(last.Entry)
	}
	return last
}

// remove needs the lock.
func (r *released) remove(e *table.Entry) {
	namespace := e.Namespace()
	r.uncount(r.entries[namespace][e.Key()])
	if delete(r.entries[namespace], e.Key()); len(r.entries[namespace]) == 0 {
		delete(r.entries, namespace)
		r.namespaces = slices.DeleteFunc(r.namespaces, func(other string) bool { return other == namespace })
	}
}

func (r *released) all() []*table.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(r.each)
}

// each needs the lock.
func (r *released) each(yield func(*table.Entry) bool) {
	for _, entries := range r.entries {
		for _, last := range entries {
			if !yield(last.Entry) {
				return
			}
		}
	}
}

// takeAll removes the entries that match, and returns them in key order.
func (r *released) takeAll(matches func(*table.Entry) bool) []*table.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := slices.Collect(table.Filter(r.each, matches))
	for _, e := range taken {
		r.remove(e)
	}
	slices.SortFunc(taken, func(a, b *table.Entry) int { return strings.Compare(a.Key(), b.Key()) })
	return taken
}

func (r *released) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.namespaces, r.entries, r.bytes = nil, nil, 0
	r.large.Init()
}

// Package feed delivers a table's changes to its subscribers, each at its own
// pace and with a bounded backlog.
package feed

import (
	"slices"
	"sync"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/table"
)

// A Kind is a kind of change.
type Kind uint8

// The kinds of change.
const (
	Added Kind = iota + 1
	Updated
	Deleted
	// Resynced repeats an object's present state, as both Old and New.
	Resynced
	// Released means that the object is no longer mirrored, and may well exist.
	Released
)

// A Change is one step in an object's history. Added has only New. Deleted and
// Released have only Old.
type Change struct {
	Old, New *table.Entry
	Kind     Kind
	// Initial marks an add that replays the state at the start of a subscription.
	Initial bool
	// Inferred marks a delete that the server did not report. Old is then the last
	// known state and not the final one.
	Inferred bool
	// Recreated marks an inferred delete whose name has passed to a new object.
	Recreated bool
}

// Subject returns the newest entry in the change.
func (c *Change) Subject() *table.Entry {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// A Feed fans changes out. Its zero value is ready, and gives subscribers nothing
// until Open.
type Feed struct {
	mu            sync.Mutex
	current       *table.Snapshot
	open, closed  bool
	subscriptions []*Subscription
}

// Publish records the table's new state and the changes that led to it. It never
// waits for a subscriber.
func (f *Feed) Publish(snapshot *table.Snapshot, changes []Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current = snapshot
	if !f.open || len(changes) == 0 {
		return
	}
	for _, s := range f.subscriptions {
		s.push(changes)
	}
}

// Open starts delivery, from the state that was published last.
func (f *Feed) Open() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open {
		return
	}
	f.open = true
	for _, s := range f.subscriptions {
		s.startFrom(f.current)
	}
}

// Close ends every subscription, and drops their backlogs.
func (f *Feed) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.subscriptions {
		s.end()
	}
	f.closed, f.subscriptions, f.current = true, nil, nil
}

// Subscribe returns a subscription to the present state and every later change.
// The caller must Run or Cancel it.
func (f *Feed) Subscribe(options Options) *Subscription {
	s := newSubscription(f, options)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		s.end()
		return s
	}
	if f.open {
		s.startFrom(f.current)
	}
	f.subscriptions = append(f.subscriptions, s)
	return s
}

func (f *Feed) remove(s *Subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscriptions = slices.DeleteFunc(f.subscriptions, func(other *Subscription) bool { return other == s })
}

// Status describes each subscription.
func (f *Feed) Status() []health.Subscriber {
	f.mu.Lock()
	defer f.mu.Unlock()
	statuses := make([]health.Subscriber, len(f.subscriptions))
	for i, s := range f.subscriptions {
		statuses[i] = s.status()
	}
	return statuses
}

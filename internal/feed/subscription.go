package feed

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/table"
)

// Options describe a subscription.
type Options struct {
	Name string
	Log  logr.Logger
	// Resync is the period at which the present state is repeated. Zero is never.
	Resync time.Duration
	// NamespaceResync replaces Resync for the objects of some namespaces.
	NamespaceResync map[string]time.Duration
	// BacklogLimit is in bytes. Zero is DefaultBacklogLimit.
	BacklogLimit int64
	// KeepDeletes reports each deleted object, however far behind the subscriber is.
	KeepDeletes bool
	// OnCaughtUp, if set, is called by Run once the initial state is delivered.
	OnCaughtUp func()
}

// A Subscription is one subscriber's place in a Feed.
type Subscription struct {
	feed    *Feed
	options Options
	wake    chan struct{} // Holds one token while there may be work.
	ended   chan struct{}

	mu      sync.Mutex
	initial *table.Snapshot // Until Run takes it.
	backlog backlog
}

func newSubscription(f *Feed, options Options) *Subscription {
	return &Subscription{
		feed: f, options: options, wake: make(chan struct{}, 1), ended: make(chan struct{}),
		backlog: backlog{limit: cmp.Or(options.BacklogLimit, DefaultBacklogLimit), keepDeletes: options.KeepDeletes},
	}
}

// Run calls deliver with each change, in the caller's goroutine, until deliver
// returns false, ctx ends or the subscription does. Then it cancels it.
func (s *Subscription) Run(ctx context.Context, deliver func(Change) bool) {
	defer s.Cancel()
	defer context.AfterFunc(ctx, s.Cancel)()
	proceed := func(change Change) bool { return ctx.Err() == nil && !isClosed(s.ended) && deliver(change) }
	if !s.replay(proceed) {
		return
	}
	if s.options.OnCaughtUp != nil {
		s.options.OnCaughtUp()
	}

	schedule := newSchedule(&s.options)
	defer schedule.stop()
	for {
		select {
		case <-s.ended:
			return
		case <-s.wake:
			if !s.drain(proceed) {
				return
			}
		case <-schedule.due():
			// Draining first keeps resyncs that outlast their period from starving changes.
			if !s.drain(proceed) || !s.resync(proceed, schedule.take()) {
				return
			}
		}
	}
}

func (s *Subscription) replay(deliver func(Change) bool) bool {
	var initial *table.Snapshot
	for initial == nil {
		select {
		case <-s.ended:
			return false
		case <-s.wake:
		}
		s.mu.Lock()
		initial, s.initial = s.initial, nil
		s.mu.Unlock()
	}
	for e := range initial.All() {
		if !deliver(Change{Kind: Added, New: e, Initial: true}) {
			return false
		}
	}
	signal(s.wake)
	return true
}

// drain delivers as many changes as are queued now.
func (s *Subscription) drain(deliver func(Change) bool) bool {
	s.mu.Lock()
	for left := s.backlog.length; left > 0; left-- {
		change, ok := s.backlog.pop()
		if !ok {
			break
		}
		s.mu.Unlock()
		if !deliver(change) {
			return false
		}
		s.mu.Lock()
	}
	if s.backlog.length > 0 {
		signal(s.wake)
	}
	s.mu.Unlock()
	return true
}

// resync repeats the objects whose present state the subscriber has already seen.
// The others are about to be reported anyway.
func (s *Subscription) resync(deliver func(Change) bool, isDue func(namespace string) bool) bool {
	s.feed.mu.Lock()
	s.mu.Lock()
	snapshot, queued := s.feed.current, s.backlog.keys()
	s.mu.Unlock()
	s.feed.mu.Unlock()
	if snapshot == nil {
		return false
	}
	start, count := time.Now(), 0
	for e := range snapshot.All() {
		if queued[e.Key()] || !isDue(e.Namespace()) {
			continue
		}
		if count++; !deliver(Change{Kind: Resynced, Old: e, New: e}) {
			return false
		}
	}
	s.options.Log.V(2).Info("Resynced", "subscriber", s.options.Name, "objects", count, "duration", time.Since(start))
	return true
}

// Cancel ends the subscription and drops its backlog. It does not wait for a
// delivery that is under way, so it may be called from one.
func (s *Subscription) Cancel() {
	s.feed.remove(s)
	s.end()
}

func (s *Subscription) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isClosed(s.ended) {
		close(s.ended)
		s.initial, s.backlog = nil, backlog{}
	}
}

func (s *Subscription) startFrom(snapshot *table.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.initial = snapshot
	signal(s.wake)
}

func (s *Subscription) push(changes []Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range changes {
		s.backlog.push(change)
	}
	signal(s.wake)
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (s *Subscription) status() health.Subscriber {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.backlog
	return health.Subscriber{
		Name: s.options.Name, Backlog: b.length, BacklogBytes: b.bytes, Coalescing: b.open != nil, Coalesced: b.coalesced,
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

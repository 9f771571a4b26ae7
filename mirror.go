package kubestow

import (
	"context"
	"sync"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/mirror"
)

// A Mirror is a local copy of the objects that a [Watch] asked for. It is safe for
// concurrent use.
type Mirror[T any] struct {
	view     engine.View
	lifetime context.Context // A Mirror lives as long as the context of its Watch.
	close    context.CancelFunc

	mu      sync.Mutex // Held while indexes are added or removed.
	indexes sync.Map   // *Index[T] → *table.Index
}

func newMirror[T any](ctx context.Context, cache *Cache, view engine.View, release func()) *Mirror[T] {
	m := &Mirror[T]{view: view}
	var cancel context.CancelFunc
	m.lifetime, cancel = context.WithCancel(ctx)
	detach := context.AfterFunc(cache.lifetime, cancel)
	m.close = sync.OnceFunc(func() {
		cancel()
		detach()
		m.removeIndexes()
		release()
	})
	context.AfterFunc(m.lifetime, m.close)
	return m
}

// A SnapshotOption asks for a snapshot of some freshness.
type SnapshotOption struct {
	version string
	present bool
}

// AtLeast asks for a snapshot at least as new as a resource version of the same
// resource, such as that of a write.
func AtLeast(resourceVersion string) SnapshotOption { return SnapshotOption{version: resourceVersion} }

// UpToDate asks for a snapshot at least as new as the server is now. That takes a
// small request and often about a second.
func UpToDate() SnapshotOption { return SnapshotOption{present: true} }

// Snapshot returns the present state. It is the one place where a read waits: for
// the first list, for the writes that [TrackWrites] has seen, and for the options.
//
// Once the mirror has synced, it serves its last state through any outage, and
// [Mirror.Status] says how stale that is. It fails with a [health.Error] if
// nothing could be listed, if the freshness cannot be had, or if the context of
// its Watch has ended.
func (m *Mirror[T]) Snapshot(ctx context.Context, options ...SnapshotOption) (*Snapshot[T], error) {
	if err := m.checkOpen(); err != nil {
		return nil, err
	}
	var freshness engine.Freshness
	for _, option := range options {
		freshness.Present = freshness.Present || option.present
		if option.version != "" && !mirror.IsBefore(option.version, freshness.Version) {
			freshness.Version = option.version
		}
	}
	state, err := m.view.Await(ctx, "", freshness)
	if err != nil {
		return nil, err
	}
	return &Snapshot[T]{mirror: m, state: state}, nil
}

// Exists asks the server whether an object exists, whatever the watch's selectors
// say. It tells an object that is outside them from one that is gone, and needs
// only the right to list.
func (m *Mirror[T]) Exists(ctx context.Context, namespace, name string) (bool, error) {
	if err := m.checkOpen(); err != nil {
		return false, err
	}
	return m.view.Exists(ctx, namespace, name)
}

// Done returns a channel that is closed once the mirror has ended, with the context
// of its Watch or with its cache.
func (m *Mirror[T]) Done() <-chan struct{} { return m.lifetime.Done() }

// Status describes the watch behind the mirror.
func (m *Mirror[T]) Status() health.Watch { return m.view.Status() }

func (m *Mirror[T]) checkOpen() error {
	if m.lifetime.Err() != nil {
		return &health.Error{Cause: health.Closed, Resource: m.view.Current().Resource()}
	}
	return nil
}

// as converts what a table holds. The native API puts in nothing but a *T.
func as[T any](object any) *T { return object.(*T) }

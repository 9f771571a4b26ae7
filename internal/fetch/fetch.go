// Package fetch gets whole objects from the server when they are read, for a watch that
// holds only their metadata.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/collection"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/failure"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
	"github.com/kubestow/kubestow/internal/wire"
)

const (
	// maxRequests is how many requests one Fetcher makes at once.
	maxRequests = 8
	// An API server gives up on a request a little before requestTimeout.
	requestTimeout = 65 * time.Second
)

var errTimeout = failure.TimeoutError("the server did not answer in time")

// A Source says how to ask for the objects that one list-and-watch loop covers.
type Source struct {
	// Endpoint asks for whole objects. The Fetcher sets its namespace.
	Endpoint  wire.Endpoint
	Cluster   string
	Select    func(*metav1.ListOptions) // It may be nil, and so may Transform.
	Transform func(any) (any, error)
	// SkipUnreadable has GetAll treat an unreadable object as a deleted one.
	SkipUnreadable bool
	// Rows returns what the watch holds now.
	Rows func() *table.Snapshot
	// OnError is told of each failed request and each unreadable object.
	OnError func(health.Cause)
}

// A Fetcher gets the objects of one Go type. It starts no goroutine that outlasts a call,
// and is safe for concurrent use.
type Fetcher struct {
	codec *decode.Codec
	store *Store
	shelf shelf
	slots chan struct{} // Holds a token for each request under way.

	fetches, hits atomic.Uint64
	// bytes are those of all the objects that have been accepted.
	accepted, bytes atomic.Int64

	mu      sync.Mutex
	flights map[flightKey]*flight
}

// A reader who has seen a newer state must not join the request for an older one.
type flightKey struct {
	key string
	state
}

// A flight is a request that any number of readers wait for.
type flight struct {
	flightKey
	done chan struct{}
	// abandoned is set if it has ended without an answer. Another reader then takes over.
	abandoned bool
	entry     *table.Entry
	err       error
}

// New returns a Fetcher that keeps its objects in store.
func New(codec *decode.Codec, store *Store) *Fetcher {
	return &Fetcher{codec: codec, store: store, slots: make(chan struct{}, maxRequests), flights: map[flightKey]*flight{}}
}

// Get returns the whole object for an entry of metadata, in a state that is no older. It
// returns nil if the object has since been deleted, or has left the source's selectors.
func (f *Fetcher) Get(ctx context.Context, source *Source, e *table.Entry) (*table.Entry, error) {
	key := flightKey{e.Key(), f.stateOf(e)}
	f.mu.Lock()
	held, shared, leads := f.join(key)
	f.mu.Unlock()
	switch {
	case held != nil:
		return held, nil
	case !leads:
		return f.await(ctx, source, e, shared)
	}
	defer f.end(shared)
	shared.entry, shared.err = f.fetch(ctx, source, e, key)
	shared.abandoned = shared.err != nil && ctx.Err() != nil
	return shared.entry, shared.err
}

// join needs the lock. It returns the object if it is held, and otherwise the flight for it.
// A caller who leads the flight must end it.
func (f *Fetcher) join(key flightKey) (held *table.Entry, shared *flight, leads bool) {
	if held = f.store.get(&f.shelf, key.key, key.state); held != nil {
		f.hits.Add(1)
		return held, nil, false
	}
	if shared = f.flights[key]; shared != nil {
		return nil, shared, false
	}
	f.flights[key] = &flight{flightKey: key, done: make(chan struct{}), abandoned: true}
	return nil, f.flights[key], true
}

func (f *Fetcher) end(shared *flight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.flights, shared.flightKey)
	close(shared.done)
}

// await is Get for a reader who has joined a flight.
func (f *Fetcher) await(ctx context.Context, source *Source, e *table.Entry, shared *flight) (*table.Entry, error) {
	select {
	case <-shared.done:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if shared.abandoned {
		return f.Get(ctx, source, e)
	}
	if shared.entry != nil {
		f.hits.Add(1)
	}
	return shared.entry, shared.err
}

func (f *Fetcher) fetch(ctx context.Context, source *Source, e *table.Entry, key flightKey) (fetched *table.Entry, err error) {
	endpoint, name := source.Endpoint, e.Name()
	endpoint.Namespace = e.Namespace()
	var object *wire.Object
	err = f.request(ctx, func(ctx context.Context) (err error) {
		f.fetches.Add(1)
		if object, err = endpoint.Get(ctx, name); isAbsent(err, name) {
			return nil
		}
		return err
	}, func(err error) *health.Error { return source.fail("get", e.Namespace(), name, err) })
	if err != nil || object == nil {
		return nil, err
	}
	selected := source.selectors()
	if stateOfObject(object) == key.state || selected.LabelSelector+selected.FieldSelector == "" {
		return f.accept(ctx, source, object, key)
	}
	// A get ignores selectors, so a state that the watch has not shown may be someone else's object.
	options := metav1.ListOptions{
		LabelSelector: selected.LabelSelector, FieldSelector: both(selected.FieldSelector, fields.OneTermEqualSelector("metadata.name", name).String()),
	}
	var unreadable error
	err = f.list(ctx, source, e.Namespace(), options, func(object *wire.Object) (done bool) {
		if done = string(object.Name) == name; done {
			fetched, unreadable = f.accept(ctx, source, object, key)
		}
		return done
	})
	return fetched, cmp.Or(err, unreadable)
}

// isAbsent tells the server's word on an object from any other 404, such as a proxy's.
func isAbsent(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Reason == metav1.StatusReasonNotFound && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// request retries a failure that is often temporary, for as long as a first list would.
func (f *Fetcher) request(ctx context.Context, send func(context.Context) error, describe func(error) *health.Error) error {
	select {
	case f.slots <- struct{}{}:
		defer func() { <-f.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var backoff failure.Backoff
	for start := time.Now(); ; {
		timed, cancel := context.WithTimeoutCause(ctx, requestTimeout, errTimeout)
		err := send(timed)
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		if failed := describe(err); !failure.IsTransient(failed) || time.Since(start) >= failure.Grace {
			return failed
		}
		backoff.Wait(ctx, err)
	}
}

// accept makes an entry of an object that has arrived, and stores it.
func (f *Fetcher) accept(ctx context.Context, source *Source, object *wire.Object, asked flightKey) (*table.Entry, error) {
	value, err := f.valueOf(ctx, source, object.Raw)
	if err != nil {
		source.OnError(health.Unreadable)
		return nil, &health.Error{
			Cause: health.Unreadable, Cluster: source.Cluster, Resource: source.Endpoint.Resource.GroupResource().String(),
			Namespace: string(object.Namespace), Name: string(object.Name), Err: errors.New(err.Error()), // It could pass for NotFound.
		}
	}
	e := collection.RowOf(new(table.Builder), asked.key, value).Entry
	f.accepted.Add(1)
	f.bytes.Add(int64(e.Size()))
	f.store.put(&item{entry: e, state: stateOfObject(object), asked: asked.state, shelf: &f.shelf})
	f.dropOutdated(asked.key, source.Rows().Get(asked.key)) // Its next change may have overtaken it.
	return e, nil
}

func (f *Fetcher) valueOf(ctx context.Context, source *Source, raw []byte) (value any, err error) {
	if value, err = f.codec.DecodeRaw(raw); err != nil || source.Transform == nil {
		return value, err
	}
	err = errors.New("it panicked")
	func() {
		defer utilruntime.HandleCrashWithContext(ctx)
		value, err = source.Transform(value)
	}()
	if err != nil {
		return nil, fmt.Errorf("the transform failed: %w", err)
	}
	if _, err := meta.Accessor(value); err != nil || reflect.ValueOf(value).Kind() == reflect.Pointer && reflect.ValueOf(value).IsNil() {
		return nil, fmt.Errorf("the transform returned a %T that has no metadata", value)
	}
	return value, nil
}

func (s *Source) fail(verb, namespace, name string, err error) *health.Error {
	failed := failure.Describe(verb, s.Endpoint.Resource, namespace, err)
	failed.Cluster, failed.Name = s.Cluster, name
	s.OnError(failed.Cause)
	return failed
}

func (s *Source) selectors() (selected metav1.ListOptions) {
	if s.Select != nil {
		s.Select(&selected)
	}
	return selected
}

func stateOfObject(object *wire.Object) state {
	return state{string(object.UID), string(object.Version)}
}

func (f *Fetcher) stateOf(e *table.Entry) state {
	if !e.IsPacked() {
		metadata := f.codec.Metadata(e)
		return state{string(metadata.UID), metadata.ResourceVersion}
	}
	var watched state
	f.codec.Inspect(e.Blob(), func(raw []byte) {
		var header scan.Header
		_ = header.Read(raw) // It was checked on arrival.
		watched = state{string(header.UID), string(header.Version)}
	})
	return watched
}

// Follow drops the objects that some changes have outdated, so that an old value of a
// Secret does not stay in memory.
func (f *Fetcher) Follow(changes []feed.Change) {
	for _, change := range changes {
		if change.Kind != feed.Listed {
			f.dropOutdated(change.Subject().Key(), change.New)
		}
	}
}

// dropOutdated takes what the watch has for a key, which is nil if the object is gone.
func (f *Fetcher) dropOutdated(key string, watched *table.Entry) {
	f.store.dropIf(&f.shelf, key, func(held *item) bool { return watched == nil || !held.serves(f.stateOf(watched)) })
}

// Clear drops every object. It is for when versions may have been reused.
func (f *Fetcher) Clear() { f.store.clear(&f.shelf, false) }

// Close is Clear, and no object is kept from then on.
func (f *Fetcher) Close() { f.store.clear(&f.shelf, true) }

// AddTo adds the Fetcher's figures to a status.
func (f *Fetcher) AddTo(status *health.Watch) {
	status.Fetches, status.FetchHits = status.Fetches+f.fetches.Load(), status.FetchHits+f.hits.Load()
	status.FetchedBytes += f.store.bytesOf(&f.shelf)
	list := &status.LargestList
	list.Bytes = max(list.Bytes, int64(list.Objects)*f.bytes.Load()/max(f.accepted.Load(), 1))
}

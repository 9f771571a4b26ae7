// Package store gives a table the methods of client-go's stores, indexers and
// listers. It holds no objects of its own.
package store

import (
	"context"
	"iter"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/table"
)

// Config describes a Store.
type Config struct {
	Table *engine.Table
	Key   cache.KeyFunc
	// Status is that of the Store's owner.
	Status func() []health.Watch
	// Transform, if set, is applied to what callers write.
	Transform cache.TransformFunc
	// FollowsNamespaces marks a table whose namespaces come and go.
	FollowsNamespaces bool
}

// A Store implements cache.Indexer.
type Store struct {
	config Config
	view   engine.View
	// expired lets a read ask whether it has to wait, without the cost of a timer.
	expired context.Context

	addingIndexes sync.Mutex
	indexes       atomic.Pointer[map[string]index] // Replaced, never changed.
	written       atomic.Pointer[writtenVersion]
}

// A writtenVersion is that of a caller's write. It stands until the table moves on.
type writtenVersion struct{ version, tableVersion string }

// New returns a Store with no indexes.
func New(config Config) *Store {
	expired, cancel := context.WithCancel(context.Background())
	cancel()
	s := &Store{config: config, view: config.Table.View(), expired: expired}
	s.indexes.Store(&map[string]index{})
	return s
}

// Status implements health.Reporter. It stays within reach behind any wrapper of
// the informer.
func (s *Store) Status() []health.Watch { return s.config.Status() }

// Add implements cache.Store. The object is held as given, and no handler is told.
func (s *Store) Add(object any) error {
	key, value, err := s.prepare(object)
	if err != nil {
		return err
	}
	s.view.Put(key, value)
	s.noteVersionOf(value)
	return nil
}

// Update implements cache.Store.
func (s *Store) Update(object any) error { return s.Add(object) }

// Delete implements cache.Store.
func (s *Store) Delete(object any) error {
	key, err := s.keyOf(object)
	if err != nil {
		return err
	}
	s.view.Delete(key)
	s.noteVersionOf(object)
	return nil
}

// Replace implements cache.Store.
func (s *Store) Replace(objects []any, version string) error {
	values := make(map[string]any, len(objects))
	for _, object := range objects {
		key, value, err := s.prepare(object)
		if err != nil {
			return err
		}
		values[key] = value
	}
	s.view.Replace(values)
	s.Bookmark(version)
	return nil
}

// Resync implements cache.Store. As in client-go, it has nothing to do.
func (s *Store) Resync() error { return nil }

func (s *Store) prepare(object any) (key string, value any, err error) {
	if key, err = s.keyOf(object); err != nil || s.config.Transform == nil {
		return key, object, err
	}
	value, err = s.config.Transform(object)
	return key, value, err
}

func (s *Store) keyOf(object any) (string, error) {
	key, err := s.config.Key(object)
	if err != nil {
		return "", cache.KeyError{Obj: object, Err: err}
	}
	return key, nil
}

func (s *Store) noteVersionOf(object any) {
	if accessor, err := meta.Accessor(object); err == nil {
		s.Bookmark(accessor.GetResourceVersion())
	}
}

// Bookmark implements cache.Store.
func (s *Store) Bookmark(version string) {
	s.written.Store(&writtenVersion{version, s.view.Version()})
}

// LastStoreSyncResourceVersion implements cache.Store.
func (s *Store) LastStoreSyncResourceVersion() string {
	version := s.view.Version()
	if written := s.written.Load(); written != nil && written.tableVersion == version {
		return written.version
	}
	return version
}

// Get implements cache.Store.
func (s *Store) Get(object any) (item any, exists bool, err error) {
	key, err := s.keyOf(object)
	if err != nil {
		return nil, false, err
	}
	return s.GetByKey(key)
}

// GetByKey implements cache.Store.
func (s *Store) GetByKey(key string) (item any, exists bool, err error) {
	if namespace, name, ok := strings.Cut(key, "/"); ok && namespace != "" {
		return s.get(namespace, name)
	}
	return s.get("", key)
}

func (s *Store) get(namespace, name string) (item any, exists bool, err error) {
	state, err := s.state(namespace)
	if err != nil {
		return nil, false, err
	}
	if item, ok := s.view.ReadHot(state, namespace, name); ok {
		return item, true, nil
	}
	key := table.Key(namespace, name)
	e, err := state.Get(namespace, key)
	if err != nil && s.servesDespite(err) {
		e, err = state.Rows.Get(key), nil
	}
	if e == nil {
		return nil, false, err
	}
	return s.view.Read(e), true, nil
}

// List implements cache.Store. It cannot fail, so it has the last good state of
// an unreadable object.
func (s *Store) List() []any {
	rows := s.rows()
	s.view.CountFullList()
	return s.read(rows.All(), rows.Len())
}

// ListKeys implements cache.Store, and decodes nothing.
func (s *Store) ListKeys() []string {
	rows := s.rows()
	return keys(rows.All(), rows.Len())
}

func (s *Store) read(entries iter.Seq[*table.Entry], expected int) []any {
	objects := make([]any, 0, expected)
	for object := range s.view.ReadAll(entries) {
		objects = append(objects, object)
	}
	return objects
}

func keys(entries iter.Seq[*table.Entry], expected int) []string {
	found := make([]string, 0, expected)
	for e := range entries {
		found = append(found, e.Key())
	}
	return found
}

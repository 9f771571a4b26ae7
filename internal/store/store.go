// Package store gives a collection the methods of client-go's stores, indexers and
// listers. It holds no objects of its own.
package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/collection"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/informer"
	"github.com/kubestow/kubestow/internal/reader"
	"github.com/kubestow/kubestow/internal/scope"
	"github.com/kubestow/kubestow/internal/table"
)

// Config describes a Store.
type Config struct {
	Collection *engine.Collection
	Indexers   *informer.Indexers
	// Watch is what feeds the collection. It is nil for a store that the program fills.
	Watch *engine.View
	Key   cache.KeyFunc
	// Status is that of the Store's owner.
	Status func() []health.Watch
	// Transform, if set, is applied to what callers write.
	Transform cache.TransformFunc
}

// A Store implements cache.Indexer.
type Store struct {
	config Config
	access *reader.Access
	// expired lets a read ask whether it has to wait, without the cost of a timer.
	expired context.Context
	// varies marks a watch whose namespaces come and go.
	varies      bool
	listOptions engine.ListOptions

	written atomic.Pointer[writtenVersion]
	// listerFailed is set once a look-up by one of client-go's listers has failed.
	listerFailed atomic.Bool
}

// A writtenVersion is that of a caller's write. It stands until the watch moves on.
type writtenVersion struct{ version, watchVersion string }

// New returns a Store.
func New(config Config) *Store {
	expired, cancel := context.WithCancel(context.Background())
	cancel()
	s := &Store{config: config, access: config.Collection.Access(), expired: expired}
	if config.Watch != nil {
		s.access = config.Watch.Access
		s.varies, s.listOptions = config.Watch.Config().VariesNamespaces(), config.Watch.Config().ListOptions
	}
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
	rows := []table.Row{collection.RowOf(new(table.Builder), key, value)}
	defer s.noteVersionOf(value)
	return s.write(rows, func(tx *collection.Txn) { tx.PutQuietly(rows[0]) })
}

// Update implements cache.Store.
func (s *Store) Update(object any) error { return s.Add(object) }

// Delete implements cache.Store.
func (s *Store) Delete(object any) error {
	key, err := s.keyOf(object)
	if err != nil {
		return err
	}
	defer s.noteVersionOf(object)
	return s.write(nil, func(tx *collection.Txn) { tx.DeleteQuietly(key) })
}

// Replace implements cache.Store.
func (s *Store) Replace(objects []any, version string) error {
	rows, kept, builder := make([]table.Row, 0, len(objects)), make(map[string]bool, len(objects)), new(table.Builder)
	for _, object := range objects {
		key, value, err := s.prepare(object)
		if err != nil {
			return err
		}
		rows, kept[key] = append(rows, collection.RowOf(builder, key, value)), true
	}
	defer s.Bookmark(version)
	return s.write(rows, func(tx *collection.Txn) {
		for e := range tx.Before.All() {
			if !kept[e.Key()] {
				tx.DeleteQuietly(e.Key())
			}
		}
		for _, row := range rows {
			tx.PutQuietly(row)
		}
	})
}

func (s *Store) write(rows []table.Row, change func(*collection.Txn)) error {
	if s.config.Watch != nil && !s.config.Watch.IsOwnType() {
		return errors.New("this store cannot be written, since it reads metadata from the watch of whole objects")
	}
	return s.config.Collection.Update(rows, func(tx *collection.Txn, _ **scope.Scope) { change(tx) })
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
	s.written.Store(&writtenVersion{version, s.watchVersion()})
}

// LastStoreSyncResourceVersion implements cache.Store.
func (s *Store) LastStoreSyncResourceVersion() string {
	version := s.watchVersion()
	if written := s.written.Load(); written != nil && written.watchVersion == version {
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
	e, err := state.Get(namespace, name)
	if err != nil && s.servesDespite(err) {
		e, err = state.Rows.Get(table.Key(namespace, name)), nil
	}
	if e != nil && s.isOnDemand() {
		e, err = s.config.Watch.Fetch(context.Background(), state, e)
	}
	if e == nil {
		return nil, false, err
	}
	item, err = s.access.Shared(context.Background(), e, decode.ForRead)
	return item, err == nil, err
}

// List implements cache.Store. It cannot fail, so it has the last good state of an
// unreadable object, and waits for a namespace that has never been listed and for fetches.
func (s *Store) List() []any {
	if s.listerFailed.Load() && callingLister() == "ListAllByNamespace" {
		return []any{notAnObject{}}
	}
	// A lister's caller would take this replica's objects for all. It can be given no error,
	// and waiting for every shard would block their handover.
	if s.hidesShards() && callingLister() == "ListAll" {
		panic(fmt.Sprintf("kubestow: a generated lister cannot list %s in all namespaces, because the cache is sharded: "+
			"name a namespace, pass kubestow.WithOwnShardsListed, or add the resource to sharding.Config.Whole", s.current().Resource()))
	}
	rows := s.rows()
	objects, use := make([]any, 0, rows.Len()), s.holdAll()
	for e := range s.fetchUntilDone(rows) {
		if object, err := s.access.Shared(context.Background(), e, use); err == nil {
			objects = append(objects, object)
		}
	}
	s.countList(len(objects))
	return objects
}

// ListKeys implements cache.Store, and decodes nothing.
func (s *Store) ListKeys() []string {
	rows := s.rows()
	return keys(rows.All(), rows.Len())
}

func (s *Store) read(entries iter.Seq[*table.Entry]) ([]any, error) {
	entries, err := s.fetch(entries, table.Query{})
	if err != nil {
		return nil, err
	}
	objects := []any{}
	for e := range entries {
		object, err := s.access.Shared(context.Background(), e, decode.ForRead)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	s.countList(len(objects))
	return objects, nil
}

func keys(entries iter.Seq[*table.Entry], expected int) []string {
	found := make([]string, 0, expected)
	for e := range entries {
		found = append(found, e.Key())
	}
	return found
}

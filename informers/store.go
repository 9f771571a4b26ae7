package informers

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers/internal/store"
	"github.com/kubestow/kubestow/internal/engine"
)

const unpackedStore = "a store holds the Go values that it is given"

// NewStore is [NewIndexer] with no indexes.
func NewStore(key cache.KeyFunc, options ...SharedInformerOption) cache.Store {
	return NewIndexer(key, nil, options...)
}

// NewIndexer returns a store with the caller's own keys, which client-go's
// reflector can fill. It holds any Go values as they are given, and so saves no
// memory. It panics on an option about requests or resyncs, since it makes neither.
func NewIndexer(key cache.KeyFunc, indexers cache.Indexers, options ...SharedInformerOption) cache.Indexer {
	s := orPanic(newSettings(options, (*settings).checkForListerWatcher, func(s *settings) error {
		return errors.Join(
			refuseIf(s.tweak != nil, "WithTweakListOptions does not apply to a store"),
			refuseIf(len(s.resyncs) > 0, "WithCustomResyncConfig does not apply to a store"))
	}))
	name := s.watchName()
	table := s.engine.NewTable(engine.Spec{Name: name, Resource: schema.GroupVersionResource{Resource: "store"}})
	s.noteUnpacked(name, unpackedStore)
	status := func() []health.Watch {
		watch := table.Status()
		watch.State, watch.Unpacked = health.Current, unpackedStore
		return []health.Watch{watch}
	}
	return newStore(indexers, store.Config{Table: table, Key: key, Transform: s.transform, Status: status})
}

func newStore(indexers cache.Indexers, config store.Config) *store.Store {
	s := store.New(config)
	_ = s.AddIndexers(indexers) // A new store has no name to conflict with.
	return s
}

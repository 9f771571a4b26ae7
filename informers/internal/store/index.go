package store

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/table"
)

type index struct {
	values cache.IndexFunc
	// stored is nil for the namespace index, since the table knows that anyway.
	stored *table.Index
}

// AddIndexers implements cache.Indexer. It adds all of them or none.
func (s *Store) AddIndexers(indexers cache.Indexers) error {
	s.addingIndexes.Lock()
	defer s.addingIndexes.Unlock()
	indexes := maps.Clone(*s.indexes.Load())
	for _, name := range slices.Sorted(maps.Keys(indexers)) {
		if _, taken := indexes[name]; taken {
			// Programs look for client-go's words, to add an index only once.
			return fmt.Errorf("indexer conflict: there already is an index named %q", name)
		}
	}
	for name, values := range indexers {
		added := index{values: values}
		if !isNamespaceFunc(values) {
			added.stored = s.view.NewIndex(name, orPanic(name, values))
			s.view.AddIndex(added.stored)
		}
		indexes[name] = added
	}
	s.indexes.Store(&indexes)
	return nil
}

func isNamespaceFunc(values cache.IndexFunc) bool {
	return reflect.ValueOf(values).Pointer() == reflect.ValueOf(cache.MetaNamespaceIndexFunc).Pointer()
}

// orPanic does as client-go does: an index that lacked an object would pass for the truth.
func orPanic(name string, values cache.IndexFunc) func(any) []string {
	return func(object any) []string {
		found, err := values(object)
		if err != nil {
			key, _ := cache.MetaNamespaceKeyFunc(object) // Not every value has one.
			panic(fmt.Errorf("the function of index %q failed on %q: %w", name, key, err))
		}
		return found
	}
}

// GetIndexers implements cache.Indexer.
func (s *Store) GetIndexers() cache.Indexers {
	indexers := cache.Indexers{}
	for name, index := range *s.indexes.Load() {
		indexers[name] = index.values
	}
	return indexers
}

// ListIndexFuncValues implements cache.Indexer.
func (s *Store) ListIndexFuncValues(name string) []string {
	index, err := s.indexNamed(name)
	switch {
	case err != nil:
		return []string{}
	case index.stored == nil:
		return s.rows().Namespaces()
	default:
		return s.rows().IndexValues(index.stored)
	}
}

// Index implements cache.Indexer.
func (s *Store) Index(name string, object any) ([]any, error) {
	index, err := s.indexNamed(name)
	if err != nil {
		return nil, err
	}
	values, err := index.values(object)
	if err != nil {
		return nil, err
	}
	entries, err := s.lookUp(name, values...)
	if err != nil {
		return nil, err
	}
	return s.read(entries, 0), nil
}

// ByIndex implements cache.Indexer.
func (s *Store) ByIndex(name, value string) ([]any, error) {
	entries, err := s.lookUp(name, value)
	if err != nil {
		return nil, err
	}
	return s.read(entries, 0), nil
}

// IndexKeys implements cache.Indexer, and decodes nothing.
func (s *Store) IndexKeys(name, value string) ([]string, error) {
	entries, err := s.lookUp(name, value)
	if err != nil {
		return nil, err
	}
	return keys(entries, 0), nil
}

func (s *Store) indexNamed(name string) (index, error) {
	found, ok := (*s.indexes.Load())[name]
	if !ok {
		return index{}, fmt.Errorf("Index with name %s does not exist", name) // client-go's words, which programs match.
	}
	return found, nil
}

// lookUp yields the entries that have any of the values, in key order.
func (s *Store) lookUp(name string, values ...string) (iter.Seq[*table.Entry], error) {
	index, err := s.indexNamed(name) // Before the state, which then has the index.
	if err != nil {
		return nil, err
	}
	if index.stored == nil {
		return s.inNamespace(values[0]) // An object has one.
	}
	state, err := s.state("")
	if err != nil {
		return nil, err
	}
	var all []*table.Entry
	for _, value := range values {
		entries, err := s.find(state, table.Query{Indexed: []table.IndexMatch{{Index: index.stored, Value: value}}})
		if err != nil || len(values) == 1 {
			return entries, err
		}
		all = slices.AppendSeq(all, entries)
	}
	slices.SortFunc(all, func(a, b *table.Entry) int { return strings.Compare(a.Key(), b.Key()) })
	return slices.Values(slices.Compact(all)), nil
}

func (s *Store) inNamespace(namespace string) (iter.Seq[*table.Entry], error) {
	state, err := s.state(namespace)
	if err != nil {
		return nil, err
	}
	entries, err := s.find(state, table.Query{Namespace: namespace})
	if err != nil || namespace != "" {
		return entries, err
	}
	// To a query, the empty namespace means all of them.
	return filter(entries, func(e *table.Entry) bool { return e.Namespace() == "" }), nil
}

package store

import (
	"iter"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/table"
)

// AddIndexers implements cache.Indexer. It adds all of them or none.
func (s *Store) AddIndexers(indexers cache.Indexers) error {
	return s.config.Indexers.Add(indexers, false)
}

// GetIndexers implements cache.Indexer.
func (s *Store) GetIndexers() cache.Indexers {
	indexers := cache.Indexers{}
	for name, index := range s.config.Indexers.All() {
		indexers[name] = index.Func
	}
	return indexers
}

// ListIndexFuncValues implements cache.Indexer.
func (s *Store) ListIndexFuncValues(name string) []string {
	index, err := s.config.Indexers.Get(name)
	if err != nil {
		return []string{}
	}
	return index.Values(s.rows())
}

// Index implements cache.Indexer.
func (s *Store) Index(name string, object any) ([]any, error) {
	// This is how client-go's listers list a namespace. It must not depend on which
	// indexes there are, since they take any error for a missing index.
	if only, ok := object.(*metav1.ObjectMeta); ok && name == cache.NamespaceIndex && s.config.Watch != nil {
		var objects []any
		entries, err := s.inNamespace(only.Namespace)
		if err == nil {
			objects, err = s.read(entries)
		}
		if err != nil {
			s.listerFailed.Store(true)
		}
		return objects, err
	}
	index, err := s.config.Indexers.Get(name)
	if err != nil {
		return nil, err
	}
	values, err := index.Func(object)
	if err != nil {
		return nil, err
	}
	entries, err := s.lookUp(name, values...)
	if err != nil {
		return nil, err
	}
	return s.read(entries)
}

// ByIndex implements cache.Indexer.
func (s *Store) ByIndex(name, value string) ([]any, error) {
	entries, err := s.lookUp(name, value)
	if err != nil {
		return nil, err
	}
	return s.read(entries)
}

// IndexKeys implements cache.Indexer, and decodes nothing.
func (s *Store) IndexKeys(name, value string) ([]string, error) {
	entries, err := s.lookUp(name, value)
	if err != nil {
		return nil, err
	}
	return keys(entries, 0), nil
}

// lookUp yields the entries that have any of the values, in key order.
func (s *Store) lookUp(name string, values ...string) (iter.Seq[*table.Entry], error) {
	index, err := s.config.Indexers.Get(name) // Before the state, which then has the index.
	if err != nil {
		return nil, err
	}
	if index.Stored == nil {
		return s.inNamespace(values[0]) // An object has one.
	}
	state, err := s.state("")
	if err != nil {
		return nil, err
	}
	var all []*table.Entry
	for _, value := range values {
		q, possible := index.Query(value)
		if !possible {
			continue
		}
		entries, err := s.find(state, q)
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
	return table.Filter(entries, func(e *table.Entry) bool { return e.Namespace() == "" }), nil
}

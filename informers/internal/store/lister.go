package store

import (
	"fmt"
	"iter"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/table"
)

// A Lister has the methods that client-go's listers share. Unlike those, it picks
// objects by their labels before it decodes any.
type Lister[T runtime.Object] struct {
	store     *Store
	resource  *schema.GroupResource
	namespace string
}

// NewLister returns a Lister for all namespaces. NotFound errors name resource.
func NewLister[T runtime.Object](store *Store, resource schema.GroupResource) Lister[T] {
	return Lister[T]{store: store, resource: &resource}
}

// In returns a Lister for one namespace.
func (l Lister[T]) In(namespace string) Lister[T] {
	l.namespace = namespace
	return l
}

// Get returns an object, which the caller must not change.
func (l Lister[T]) Get(name string) (found T, err error) {
	var (
		object any
		exists bool
	)
	if l.namespace == "" {
		object, exists, err = l.store.GetByKey(name) // Callers do pass whole keys.
	} else {
		object, exists, err = l.store.get(l.namespace, name)
	}
	if err != nil {
		return found, err
	}
	if !exists {
		return found, apierrors.NewNotFound(*l.resource, name)
	}
	if found, exists = object.(T); !exists {
		return found, wrongType(object, reflect.TypeFor[T]())
	}
	return found, nil
}

// List returns the objects that match, which the caller must not change.
func (l Lister[T]) List(selector labels.Selector) ([]T, error) {
	entries, expected, err := l.store.matching(table.Query{Namespace: l.namespace, Labels: selector})
	if err != nil {
		return nil, err
	}
	var found []T // Nil if there are none, as in client-go.
	if expected > 0 {
		found = make([]T, 0, expected)
	}
	for object := range l.store.view.ReadAll(entries) {
		typed, ok := object.(T)
		if !ok {
			return nil, wrongType(object, reflect.TypeFor[T]())
		}
		found = append(found, typed)
	}
	return found, nil
}

func wrongType(object any, want reflect.Type) error {
	return fmt.Errorf("the store holds a %T where the lister needs a %s", object, want)
}

// matching yields the entries that match q, and their number where that is known.
func (s *Store) matching(q table.Query) (entries iter.Seq[*table.Entry], expected int, err error) {
	state, err := s.state(q.Namespace)
	if err != nil {
		return nil, 0, err
	}
	entries, err = s.find(state, q)
	switch {
	case err != nil:
		return nil, 0, err
	case q.IsEverything():
		s.view.CountFullList()
		return entries, state.Rows.Len(), nil
	case state.Rows.PlainCount() > 0 && q.Labels != nil && !q.Labels.Empty():
		return s.matchingNow(state, q), 0, nil
	}
	return entries, 0, nil
}

// matchingNow looks at the labels of the Go values themselves, because whoever
// put one in the store may have changed it since.
func (s *Store) matchingNow(state *engine.State, q table.Query) iter.Seq[*table.Entry] {
	return filter(state.Rows.Find(table.Query{Namespace: q.Namespace}), func(e *table.Entry) bool {
		if state.Rows.Unreadable(e.Key()) != nil {
			return false // The query has passed, so it skips or does not cover this one.
		}
		if !e.IsPacked() {
			if accessor, err := meta.Accessor(e.Decoded.Load().Value); err == nil {
				return q.Labels.Matches(labels.Set(accessor.GetLabels()))
			}
		}
		return q.Labels.Matches(e.Group())
	})
}

// NewGenericLister is cache.NewGenericLister, with a Lister where indexer is a Store.
func NewGenericLister(indexer cache.Indexer, resource schema.GroupResource) cache.GenericLister {
	if store, ok := indexer.(*Store); ok {
		return genericLister{NewLister[runtime.Object](store, resource)}
	}
	return cache.NewGenericLister(indexer, resource)
}

type genericLister struct{ Lister[runtime.Object] }

func (l genericLister) ByNamespace(namespace string) cache.GenericNamespaceLister {
	return l.In(namespace)
}

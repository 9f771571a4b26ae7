package informer

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/table"
)

// An Indexable is a collection, or a view of one.
type Indexable interface {
	NewIndex(name string, values func(object any) []string) *table.Index
	AddIndex(*table.Index) error
	RemoveIndex(*table.Index)
}

// An Index is one of client-go's indexes.
type Index struct {
	Func cache.IndexFunc
	// Stored is nil for the namespace index, since the table knows that anyway.
	Stored *table.Index
	// OfField marks one of controller-runtime's field indexes. Its Func gives each value
	// after the object's namespace and after AnyNamespace. Stored has the bare values.
	OfField bool
}

// AnyNamespace stands for all namespaces in the values of a field index.
const AnyNamespace = "__all_namespaces"

// withNamespaces returns the Func of a field index.
func withNamespaces(bare cache.IndexFunc) cache.IndexFunc {
	return func(object any) (values []string, _ error) {
		found, err := bare(object)
		if err != nil {
			return nil, err
		}
		name, err := cache.ObjectToName(object)
		for _, value := range found {
			if values = append(values, AnyNamespace+"/"+value); name.Namespace != "" {
				values = append(values, name.Namespace+"/"+value)
			}
		}
		return values, err
	}
}

// Query returns the query for the objects that have a value of Func, or false if none can.
func (x Index) Query(value string) (table.Query, bool) {
	var q table.Query
	if x.OfField {
		namespace, bare, ok := strings.Cut(value, "/")
		if !ok || namespace == "" {
			return q, false
		}
		if value = bare; namespace != AnyNamespace {
			q.Namespace = namespace
		}
	}
	q.Indexed = []table.IndexMatch{{Index: x.Stored, Value: value}}
	return q, true
}

// Values returns each value of Func that an object in rows has.
func (x Index) Values(rows *table.Snapshot) []string {
	if x.Stored == nil {
		return rows.Namespaces()
	}
	values := rows.IndexValues(x.Stored)
	if !x.OfField {
		return values
	}
	all := sets.New[string]()
	for _, value := range values {
		for e := range rows.Find(table.Query{Indexed: []table.IndexMatch{{Index: x.Stored, Value: value}}}) {
			all.Insert(AnyNamespace+"/"+value, cmp.Or(e.Namespace(), AnyNamespace)+"/"+value)
		}
	}
	return sets.List(all)
}

// Indexers are a collection's indexes by name. They are safe for concurrent use.
type Indexers struct {
	collection Indexable
	onDemand   error                            // If set, it is the error for an index that needs whole objects.
	filled     atomic.Pointer[map[string]Index] // Replaced, never changed.

	mu    sync.Mutex
	taken map[string]bool // The names of those that are still being filled too.
}

// NewIndexers returns Indexers with no index.
func NewIndexers(collection Indexable) *Indexers {
	x := &Indexers{collection: collection, taken: map[string]bool{}}
	x.filled.Store(&map[string]Index{})
	return x
}

// All returns the indexes. The map must not be changed.
func (x *Indexers) All() map[string]Index { return *x.filled.Load() }

// Get returns an index, or an error in client-go's words, which programs match.
func (x *Indexers) Get(name string) (Index, error) {
	index, ok := x.All()[name]
	if !ok {
		return Index{}, fmt.Errorf("Index with name %s does not exist", name)
	}
	return index, nil
}

// Add adds all of the indexers or none.
func (x *Indexers) Add(indexers cache.Indexers, ofField bool) error {
	if err := x.reserve(indexers); err != nil {
		return err
	}
	added := map[string]Index{}
	defer x.finish(indexers, added) // An index function may panic.
	for name, values := range indexers {
		index := Index{Func: values, OfField: ofField}
		if ofField {
			index.Func = withNamespaces(values)
		}
		if reflect.ValueOf(values).Pointer() != reflect.ValueOf(cache.MetaNamespaceIndexFunc).Pointer() {
			if x.onDemand != nil {
				return x.onDemand
			}
			index.Stored = x.collection.NewIndex(name, orPanic(name, values))
			if err := x.collection.AddIndex(index.Stored); err != nil {
				return err
			}
		}
		added[name] = index
	}
	return nil
}

func (x *Indexers) reserve(indexers cache.Indexers) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(indexers)) {
		if x.taken[name] {
			// Programs look for client-go's words, to add an index only once.
			return fmt.Errorf("indexer conflict: there already is an index named %q", name)
		}
		if indexers[name] == nil {
			return fmt.Errorf("the function for the index %q is nil", name)
		}
	}
	for name := range indexers {
		x.taken[name] = true
	}
	return nil
}

func (x *Indexers) finish(asked cache.Indexers, added map[string]Index) {
	if len(added) < len(asked) {
		x.drop(added)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(added) < len(asked) {
		maps.DeleteFunc(x.taken, func(name string, _ bool) bool { return asked[name] != nil })
		return
	}
	maps.Copy(added, x.All())
	x.filled.Store(&added)
}

// RemoveAll takes the indexes out of a collection that lives on.
func (x *Indexers) RemoveAll() { x.drop(x.All()) }

func (x *Indexers) drop(indexes map[string]Index) {
	for _, index := range indexes {
		x.collection.RemoveIndex(index.Stored)
	}
}

// orPanic does as client-go does: an index that lacked an object would pass for the truth.
// Programs' tests compare the text, so it is client-go's too.
func orPanic(name string, values cache.IndexFunc) func(any) []string {
	return func(object any) []string {
		found, err := values(object)
		if err != nil {
			key, _ := cache.MetaNamespaceKeyFunc(object) // Not every value has one.
			panic(fmt.Errorf("unable to calculate an index entry for key %q on index %q: %w", key, name, err))
		}
		return found
	}
}

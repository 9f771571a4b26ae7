package stowcache

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow/internal/table"
)

// Upstream's index for a field has this prefix, and holds each value twice: after
// the object's namespace, and after anyNamespace.
const (
	fieldPrefix  = "field:"
	anyNamespace = "__all_namespaces"
)

var errInexactField = errors.New("non-exact field matches are not supported by the cache")

type index struct {
	*table.Index
	// qualified marks an index from AddIndexers, whose values are in upstream's form.
	qualified bool
}

// AddIndexers implements cache.Informer.
func (i *informer) AddIndexers(indexers toolscache.Indexers) error {
	return i.addIndexes(indexers, true)
}

func (i *informer) indexField(field string, extract client.IndexerFunc) error {
	if extract == nil {
		return fmt.Errorf("the function for the field %q is nil", field)
	}
	return i.addIndexes(toolscache.Indexers{fieldPrefix + field: func(held any) ([]string, error) {
		object, ok := held.(client.Object)
		if !ok {
			return nil, fmt.Errorf("a %T is not an Object", held)
		}
		return extract(object), nil
	}}, false)
}

func (i *informer) addIndexes(indexers toolscache.Indexers, qualified bool) error {
	i.indexMu.Lock()
	defer i.indexMu.Unlock()
	if i.IsStopped() {
		return errors.New("indexer was not added because it has stopped already")
	}
	indexes := map[string]*index{}
	maps.Copy(indexes, i.currentIndexes())
	for name, values := range indexers {
		if indexes[name] != nil || name == toolscache.NamespaceIndex {
			return fmt.Errorf("indexer conflict: %s", name)
		}
		if values == nil {
			return fmt.Errorf("the function for the index %q is nil", name)
		}
	}
	for name, values := range indexers {
		indexes[name] = &index{i.tableIndex(name, values), qualified}
		// No call can read an index by another name, so filling it would only cost decodes.
		if strings.HasPrefix(name, fieldPrefix) {
			i.view.AddIndex(indexes[name].Index)
		}
	}
	i.indexes.Store(&indexes)
	return nil
}

func (i *informer) tableIndex(name string, indexer toolscache.IndexFunc) *table.Index {
	return i.view.NewIndex(name, func(object any) []string {
		values, err := indexer(object)
		if err != nil {
			// As in client-go. Leaving the object out would make it pass for absent.
			panic(fmt.Errorf("the index %q fails for one of %s: %w", name, i.view.Current().Resource(), err))
		}
		return values
	})
}

func (i *informer) currentIndexes() map[string]*index {
	if indexes := i.indexes.Load(); indexes != nil {
		return *indexes
	}
	return nil
}

func (i *informer) dropIndexes() {
	i.indexMu.Lock()
	defer i.indexMu.Unlock()
	for _, index := range i.currentIndexes() {
		i.view.RemoveIndex(index.Index)
	}
}

// matchFields turns a field selector into lookups in rows.
func (i *informer) matchFields(selector fields.Selector, namespace string, rows *table.Snapshot) ([]table.IndexMatch, error) {
	requirements := selector.Requirements()
	if len(requirements) == 0 {
		return nil, errInexactField
	}
	matches := make([]table.IndexMatch, len(requirements))
	for n, r := range requirements {
		if r.Operator != selection.Equals && r.Operator != selection.DoubleEquals {
			return nil, errInexactField
		}
		index := i.currentIndexes()[fieldPrefix+r.Field]
		if index == nil || !rows.HasIndex(index.Index) {
			//nolint:staticcheck // Programs look for client-go's very words.
			return nil, fmt.Errorf("Index with name %s%s does not exist", fieldPrefix, r.Field)
		}
		matches[n] = table.IndexMatch{Index: index.Index, Value: r.Value}
		if index.qualified {
			matches[n].Value = cmp.Or(namespace, anyNamespace) + "/" + r.Value
		}
	}
	return matches, nil
}

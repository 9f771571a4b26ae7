package subjects

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow/e2e/bench/scenario"
	"github.com/kubestow/kubestow/stowcache"
)

// controllerRuntime is a manager's cache as it comes.
func controllerRuntime(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	return onManagerCache(ctx, setup, cache.New, typedObjects)
}

func stowedManagerCache(form form) scenario.Subject {
	return func(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
		return onManagerCache(ctx, setup, stowcache.NewWith(optionsFor(setup.ListMode)...), form)
	}
}

// A form returns the maker of what a read of some kind fills in.
type form func(schema.GroupVersionKind) func() runtime.Object

func typedObjects(kind schema.GroupVersionKind) func() runtime.Object {
	goType := scheme.Scheme.AllKnownTypes()[kind]
	return func() runtime.Object { return reflect.New(goType).Interface().(runtime.Object) }
}

func unstructuredObjects(kind schema.GroupVersionKind) func() runtime.Object {
	isList := meta.IsListType(typedObjects(kind)())
	return func() runtime.Object {
		var object runtime.Object = new(unstructured.Unstructured)
		if isList {
			object = new(unstructured.UnstructuredList)
		}
		object.GetObjectKind().SetGroupVersionKind(kind)
		return object
	}
}

func onManagerCache(ctx context.Context, setup scenario.Setup, newCache cache.NewCacheFunc, form form) (*scenario.Cache, error) {
	kind, err := builtInKind(setup.Resources[0])
	if err != nil {
		return nil, err
	}
	newObject, newList := form(kind), form(kind.GroupVersion().WithKind(kind.Kind+"List"))
	// A manager lends its cache the REST mapper that it has anyway. This one stands in
	// for that, so that neither cache is charged for the server's discovery.
	mapper, scope := meta.NewDefaultRESTMapper(nil), meta.RESTScopeNamespace
	if setup.ClusterScoped {
		scope = meta.RESTScopeRoot
	}
	mapper.Add(kind, scope)
	reader, err := newCache(setup.Config, cache.Options{Mapper: mapper})
	if err != nil {
		return nil, err
	}
	informer, err := reader.GetInformer(ctx, newObject().(client.Object))
	if err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- reader.Start(ctx) }()
	select {
	case <-informer.HasSyncedChecker().Done():
	case err := <-ended:
		return nil, errors.Join(errors.New("the cache ended before it synced"), err)
	}

	list := func(selector labels.Selector) (int, error) {
		var options client.ListOptions
		if !selector.Empty() {
			options.LabelSelector = selector
		}
		objects := newList().(client.ObjectList)
		err := reader.List(ctx, objects, &options)
		return meta.LenList(objects), err
	}
	return &scenario.Cache{
		Len:  func() (int, error) { return list(labels.Everything()) },
		List: list,
		Get: func(key types.NamespacedName) (metav1.Object, error) {
			object := newObject().(client.Object)
			return object, reader.Get(ctx, key, object)
		},
	}, nil
}

func builtInKind(resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	for name := range scheme.Scheme.KnownTypes(resource.GroupVersion()) {
		kind := resource.GroupVersion().WithKind(name)
		if plural, _ := meta.UnsafeGuessKindToResource(kind); plural == resource {
			return kind, nil
		}
	}
	return schema.GroupVersionKind{}, fmt.Errorf("%s is not built in", resource.Resource)
}

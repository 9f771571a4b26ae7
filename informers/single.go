package informers

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
)

// An Informer is a SharedIndexInformer that reports on itself.
type Informer interface {
	cache.SharedIndexInformer
	health.Reporter
	sealed
}

// NewInformer returns an informer for the type of objectType, outside any factory.
// [WithNamespace] and [WithTweakListOptions] say which objects it holds.
//
// The client is a generated clientset that has the type, real or fake, or the
// *rest.RESTClient of its group and version. The Go type's name is taken for the
// kind, and the server is asked for its resource.
func NewInformer(client any, objectType runtime.Object, resync time.Duration, indexers cache.Indexers, options ...SharedInformerOption) (Informer, error) {
	s, err := newSettings(options, (*settings).tryTweak)
	if err != nil {
		return nil, err
	}
	spec, source, err := sourceOf(client, objectType, s.namespace)
	if err != nil {
		return nil, fmt.Errorf("kubestow: %w", err)
	}
	return s.newInformer(spec, resync, indexers, func() engine.SourceConfig { return source }), nil
}

func sourceOf(client any, objectType runtime.Object, namespace string) (engine.Spec, engine.SourceConfig, error) {
	if err := checkObjectType(objectType); err != nil {
		return engine.Spec{}, engine.SourceConfig{}, err
	}
	if restClient, ok := client.(*rest.RESTClient); ok {
		if restClient == nil {
			return engine.Spec{}, engine.SourceConfig{}, errors.New("the RESTClient is nil, as a fake's is: pass the clientset")
		}
		direct, err := wireClient(restClient)
		return specOf(restClient, objectType), engine.SourceConfig{Client: direct, Discover: true}, err
	}
	path, err := findClient(reflect.TypeOf(client), objectType)
	if err != nil {
		return engine.Spec{}, engine.SourceConfig{}, err
	}
	spec, source := path.source(client, namespace)
	return spec, source, nil
}

func checkObjectType(objectType runtime.Object) error {
	if t := reflect.TypeOf(objectType); t == nil || t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct {
		return fmt.Errorf("the object type must point to a struct, and is a %T", objectType)
	}
	return nil
}

func specOf(client *rest.RESTClient, objectType runtime.Object) engine.Spec {
	return engine.Spec{ObjectType: objectType, GVK: client.APIVersion().WithKind(reflect.TypeOf(objectType).Elem().Name())}
}

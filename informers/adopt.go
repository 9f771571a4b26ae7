package informers

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
)

// Adopt puts the given types of a code-generated factory on kubestow. Call it
// before anything asks the factory for them. The factory starts them as usual, and
// its resync periods and transform apply.
//
// Such a factory hides its namespace and its list options, so restate them with
// [WithNamespace] and [WithTweakListOptions]. Leaving one out is an error.
//
// The result reports on the adopted informers.
func Adopt[Clientset any, Constructor ~func(Clientset, time.Duration) cache.SharedIndexInformer](
	factory interface {
		InformerFor(runtime.Object, Constructor) cache.SharedIndexInformer
	},
	objectTypes []runtime.Object, options ...SharedInformerOption,
) (health.Reporter, error) {
	s, err := newSettings(options, (*settings).tryTweak, func(s *settings) error { return s.checkRestated(factory) })
	if err != nil {
		return nil, err
	}
	paths, err := findClients(reflect.TypeFor[Clientset](), objectTypes)
	if err != nil {
		return nil, fmt.Errorf("kubestow: %w", err)
	}
	adopted := reporters{cluster: s.engine.Config().Cluster}
	for _, path := range paths {
		before := len(adopted.all)
		made := factory.InformerFor(path.objectType, func(clientset Clientset, resync time.Duration) cache.SharedIndexInformer {
			spec, source := path.source(clientset, s.namespace)
			i := s.newInformer(spec, resync, namespaceIndexers(), func() engine.SourceConfig { return source })
			adopted.all = append(adopted.all, i)
			return i
		})
		if len(adopted.all) == before {
			return nil, fmt.Errorf("kubestow: the factory already has an informer for %T: call Adopt first", path.objectType)
		}
		if s.transform != nil { // Older factories overwrite it with their own, even with nil.
			if err := made.SetTransform(s.transform); err != nil {
				return nil, fmt.Errorf("kubestow: %w", err)
			}
		}
	}
	return adopted, nil
}

func findClients(clientset reflect.Type, objectTypes []runtime.Object) ([]clientPath, error) {
	if len(objectTypes) == 0 {
		return nil, errors.New("name the types to adopt")
	}
	paths := make([]clientPath, len(objectTypes))
	for i, objectType := range objectTypes {
		err := checkObjectType(objectType)
		if err == nil {
			paths[i], err = findClient(clientset, objectType)
		}
		if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// checkRestated compares s with the private fields that informer-gen gives a
// factory, where it has them. A forgotten selector would widen a controller's reach.
func (s *settings) checkRestated(factory any) error {
	fields := reflect.Indirect(reflect.ValueOf(factory))
	if fields.Kind() != reflect.Struct {
		return nil
	}
	var errs []error
	if namespace := fields.FieldByName("namespace"); namespace.Kind() == reflect.String && namespace.String() != "" && namespace.String() != s.namespace {
		errs = append(errs, fmt.Errorf("the factory is limited to a namespace: restate it with WithNamespace(%q)", namespace.String()))
	}
	if tweak := fields.FieldByName("tweakListOptions"); tweak.Kind() == reflect.Func && !tweak.IsNil() && s.tweak == nil {
		errs = append(errs, errors.New("the factory tweaks its list options: restate that with WithTweakListOptions"))
	}
	if transform := fields.FieldByName("transform"); transform.Kind() == reflect.Func && !transform.IsNil() && s.transform != nil {
		errs = append(errs, errors.New("the factory's own transform would replace that of WithTransform"))
	}
	return errors.Join(errs...)
}

type reporters struct {
	cluster string
	all     []health.Reporter
}

func (r reporters) ClusterName() string { return r.cluster }

func (r reporters) Status() []health.Watch {
	var watches []health.Watch
	for _, one := range r.all {
		watches = append(watches, one.Status()...)
	}
	return watches
}

package informers

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers/internal/builtin"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/store"
)

// SharedInformerFactory is client-go's own interface.
type SharedInformerFactory = informers.SharedInformerFactory

// GenericInformer is client-go's own interface.
type GenericInformer = informers.GenericInformer

// A Factory is a SharedInformerFactory that reports on its informers. One that was
// asked for and never started stays Syncing.
type Factory interface {
	SharedInformerFactory
	health.Reporter
	sealed
}

// sealed keeps other packages from implementing an interface, so that it can grow.
type sealed interface{ isKubestows() }

// NewSharedInformerFactory returns a factory for all namespaces.
func NewSharedInformerFactory(client kubernetes.Interface, defaultResync time.Duration) SharedInformerFactory {
	return NewSharedInformerFactoryWithOptions(client, defaultResync)
}

// NewFilteredSharedInformerFactory returns a factory for one namespace, or for all
// if that is empty, whose requests pass through tweak.
//
// Deprecated: As in client-go, use [NewSharedInformerFactoryWithOptions].
func NewFilteredSharedInformerFactory(client kubernetes.Interface, defaultResync time.Duration, namespace string, tweak internalinterfaces.TweakListOptionsFunc) SharedInformerFactory {
	return NewSharedInformerFactoryWithOptions(client, defaultResync, WithNamespace(namespace), WithTweakListOptions(tweak))
}

// NewSharedInformerFactoryWithOptions returns a factory. It panics if [WithOptions]
// gives it one that cannot be honoured, where [New] returns the error.
func NewSharedInformerFactoryWithOptions(client kubernetes.Interface, defaultResync time.Duration, options ...SharedInformerOption) SharedInformerFactory {
	return newFactory(client, defaultResync, orPanic(newSettings(options)))
}

// New returns a factory, or why one of the options cannot be honoured.
func New(client kubernetes.Interface, defaultResync time.Duration, options ...SharedInformerOption) (Factory, error) {
	s, err := newSettings(options, (*settings).tryTweak)
	if err != nil {
		return nil, err
	}
	return newFactory(client, defaultResync, s), nil
}

type factory struct {
	*group[reflect.Type]
	builtin.Groups
	client kubernetes.Interface
	resync time.Duration
}

func newFactory(client kubernetes.Interface, resync time.Duration, s *settings) *factory {
	f := &factory{group: newGroup[reflect.Type](s), client: client, resync: resync}
	f.Groups = builtin.NewGroups(client, f.builtinInformer, f, s.namespace, s.tweak)
	return f
}

// builtinInformer stands in for client-go's generated default constructors.
func (f *factory) builtinInformer(kind builtin.Kind) cache.SharedIndexInformer {
	return f.share(reflect.TypeOf(kind.ObjectType), func() (cache.SharedIndexInformer, health.Reporter) {
		spec := engine.Spec{ObjectType: kind.ObjectType, GVK: kind.GroupVersionKind(), Resource: kind.Resource}
		i := f.settings.newInformer(spec, f.resync, namespaceIndexers(), func() engine.SourceConfig {
			if f.client == nil { // It is a test's, and will not be started.
				return engine.SourceConfig{}
			}
			namespace := f.settings.namespace
			if kind.ClusterScoped {
				namespace = ""
			}
			source := sourceConfigOf(f.client, restClientOf(kind.Client(namespace).Typed, namespace), kind.Client)
			source.ClusterScoped = kind.ClusterScoped
			return source
		})
		return i, i
	})
}

// InformerFor is called only with constructors from outside, since the factory's
// accessors go past it. Even a generated one, as from corev1informers.New(factory,
// namespace, tweak), hides a scope of its own and must be honoured.
func (f *factory) InformerFor(objectType runtime.Object, construct internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	s := f.settings
	return f.share(reflect.TypeOf(objectType), func() (cache.SharedIndexInformer, health.Reporter) {
		made := construct(f.client, s.resyncOf(objectType, f.resync))
		if s.transform != nil {
			if err := made.SetTransform(s.transform); err != nil {
				s.logger().Error(err, "The factory's transform is not applied", "type", reflect.TypeOf(objectType))
			}
		}
		if own, ok := made.GetIndexer().(*store.Store); ok {
			return made, own
		}
		return made, s.newForeignReporter(made, objectType)
	})
}

func (f *factory) InformerName() *cache.InformerName { return f.settings.name }

func (f *factory) ForResource(resource schema.GroupVersionResource) (GenericInformer, error) {
	shared := f.InformerOf(resource)
	if shared == nil {
		return nil, fmt.Errorf("no informer found for %v", resource)
	}
	return genericInformer{shared, resource.GroupResource()}, nil
}

func (f *factory) WaitForCacheSyncWithContext(ctx context.Context) cache.SyncResult {
	synced, err := f.awaitSync(ctx)
	return cache.SyncResult{Err: err, Synced: synced}
}

type genericInformer struct {
	informer cache.SharedIndexInformer
	resource schema.GroupResource
}

func (g genericInformer) Informer() cache.SharedIndexInformer { return g.informer }

func (g genericInformer) Lister() cache.GenericLister {
	return store.NewGenericLister(g.informer.GetIndexer(), g.resource)
}

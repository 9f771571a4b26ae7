package informers

import (
	"errors"
	"reflect"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/engine"
)

// NewSharedIndexInformer is client-go's function of that name. The ListerWatcher gives Go
// values, and each is packed as it arrives, wherever that gives the same value back. It
// panics on an option that only the ListerWatcher could honour, such as a namespace.
func NewSharedIndexInformer(source cache.ListerWatcher, objectType runtime.Object, resync time.Duration, indexers cache.Indexers, options ...SharedInformerOption) cache.SharedIndexInformer {
	return NewSharedIndexInformerWithOptions(source, objectType, cache.SharedIndexInformerOptions{ResyncPeriod: resync, Indexers: indexers}, options...)
}

// NewSharedInformer is [NewSharedIndexInformer] with no indexes.
func NewSharedInformer(source cache.ListerWatcher, objectType runtime.Object, resync time.Duration, options ...SharedInformerOption) cache.SharedInformer {
	return NewSharedIndexInformer(source, objectType, resync, nil, options...)
}

// NewSharedIndexInformerWithOptions is [NewSharedIndexInformer] with client-go's options.
// The Identifier and the ObjectDescription name the informer in logs and status. The
// metrics of client-go's queue and store are not published.
func NewSharedIndexInformerWithOptions(source cache.ListerWatcher, objectType runtime.Object, theirs cache.SharedIndexInformerOptions, options ...SharedInformerOption) cache.SharedIndexInformer {
	s := orPanic(newSettings(options, (*settings).checkForListerWatcher))
	spec := engine.Spec{Name: theirs.Identifier.Name(), Resource: theirs.Identifier.GroupVersionResource(), Description: theirs.ObjectDescription}
	if checkObjectType(objectType) == nil { // As in client-go, without one any type will do.
		spec.ObjectType = objectType
	}
	i := s.newInformer(spec, theirs.ResyncPeriod, theirs.Indexers, func() engine.SourceConfig {
		values := ownSource(source)
		if spec.ObjectType == nil {
			values.Unpacked = "the informer was given no object type"
		}
		return values
	})
	// The field is new in client-go 0.38, and this file serves every minor.
	if field := reflect.ValueOf(theirs).FieldByName("ShardSelector"); field.IsValid() {
		selector, _ := reflect.TypeAssert[sharding.Selector](field)
		return orPanic(i, i.SetShardSelector(selector))
	}
	return i
}

// NewInformerWithOptions is client-go's function of that name, and packs objects as
// [NewSharedIndexInformer] does. The store is a cache.Indexer. It may be ahead of the
// handler, as a shared informer's is.
func NewInformerWithOptions(theirs cache.InformerOptions, options ...SharedInformerOption) (cache.Store, cache.Controller) {
	own := []SharedInformerOption{WithTransform(theirs.Transform)}
	if seconds := int64(theirs.MinWatchTimeout / time.Second); theirs.MinWatchTimeout > usualWatchTimeout {
		own = append(own, WithTweakListOptions(func(o *metav1.ListOptions) { o.TimeoutSeconds = &seconds }))
	}
	informer := NewSharedIndexInformerWithOptions(theirs.ListerWatcher, theirs.ObjectType, cache.SharedIndexInformerOptions{
		ResyncPeriod: theirs.ResyncPeriod, Indexers: theirs.Indexers, Identifier: theirs.Identifier,
	}, append(own, options...)...)
	handler := theirs.Handler
	if handler == nil {
		handler = cache.ResourceEventHandlerFuncs{}
	}
	registration := orPanic(informer.AddEventHandlerWithOptions(handler, cache.HandlerOptions{Logger: theirs.Logger}))
	return informer.GetIndexer(), &controller{informer.(Informer), registration, theirs.Logger}
}

// client-go ignores a MinWatchTimeout of less than usualWatchTimeout.
const usualWatchTimeout = 5 * time.Minute

// A controller is an informer with one handler. It has synced once that handler has.
type controller struct {
	Informer
	registration cache.ResourceEventHandlerRegistration
	log          *logr.Logger
}

func (c *controller) Run(stop <-chan struct{}) {
	ctx := wait.ContextForChannel(stop)
	if c.log != nil {
		ctx = logr.NewContext(ctx, *c.log)
	}
	c.RunWithContext(ctx)
}

func (c *controller) HasSynced() bool { return c.registration.HasSynced() }

func (c *controller) HasSyncedChecker() cache.DoneChecker { return c.registration.HasSyncedChecker() }

func (s *settings) checkForListerWatcher() error {
	config := s.engine.Config()
	return errors.Join(
		refuseIf(s.namespace != "" || config.VariesNamespaces(), "the namespaces are the ListerWatcher's to choose"),
		refuseIf(config.OnDemand != nil, "a ListerWatcher cannot fetch objects on demand"),
		refuseIf(config.Streaming, "streaming lists are the ListerWatcher's to choose"))
}

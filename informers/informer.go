package informers

import (
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers/internal/store"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/handlers"
)

var errStarted = errors.New("informer has already started")

// An informer is a table with client-go's methods.
type informer struct {
	settings *settings
	example  runtime.Object
	resync   time.Duration
	// origin is not called before Run, since tests give factories a nil client.
	origin  func() engine.Origin
	table   *engine.Table
	store   *store.Store
	tweaker tweaker

	mu               sync.Mutex
	started, stopped bool
	transform        cache.TransformFunc
	onError          cache.WatchErrorHandlerWithContext
	registrations    map[*registration]struct{}
	delivering       sync.WaitGroup
}

func (s *settings) newInformer(spec engine.Spec, resync time.Duration, indexers cache.Indexers, origin func() engine.Origin) *informer {
	spec.Name = s.watchName()
	i := &informer{
		settings: s, example: spec.Example, resync: s.resyncOf(spec.Example, resync), origin: origin,
		table: s.engine.NewTable(spec), transform: s.transform, registrations: map[*registration]struct{}{},
	}
	i.store = newStore(indexers, store.Config{
		Table: i.table, Key: cache.DeletionHandlingMetaNamespaceKeyFunc, Status: i.Status,
		FollowsNamespaces: s.engine.Config().VariesNamespaces(),
	})
	return i
}

func namespaceIndexers() cache.Indexers {
	return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
}

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) RunWithContext(ctx context.Context) {
	defer utilruntime.HandleCrashWithContext(ctx)
	if !i.start() {
		i.settings.loggerOf(ctx).Info("The informer has already run, and runs only once", "resource", i.resource())
		return
	}
	defer i.stop()
	origin := i.origin()
	origin.Parts = []engine.Part{{Namespace: i.settings.namespace, Transform: i.transform}}
	origin.OnError = i.errorReporter()
	if i.settings.tweak != nil {
		origin.Parts[0].Select = func(options *metav1.ListOptions) {
			if refusal := i.tweaker.apply(i.settings, i.resource(), options); refusal != nil {
				i.table.Logger().Error(refusal, "Part of the list options is not honoured")
				origin.OnError(ctx, refusal)
			}
		}
	}
	i.table.Run(ctx, origin)
}

func (i *informer) start() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.started {
		return false
	}
	i.started = true
	for r := range i.registrations {
		i.deliverTo(r)
	}
	return true
}

func (i *informer) stop() {
	i.mu.Lock()
	i.stopped = true
	for r := range i.registrations {
		r.Cancel() // The table has done that, unless it panicked.
	}
	clear(i.registrations)
	i.mu.Unlock()
	i.delivering.Wait()
}

func (i *informer) errorReporter() func(context.Context, *health.Error) {
	if i.onError == nil {
		return func(context.Context, *health.Error) {} // The engine logs each cause.
	}
	return handlers.ReportErrors(i.onError, i.example, i.resource())
}

func (i *informer) resource() string { return i.table.Current().Resource() }

func (i *informer) SetTransform(transform cache.TransformFunc) error {
	return i.beforeStart(func() { i.transform = transform })
}

func (i *informer) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	if handler == nil {
		return i.SetWatchErrorHandlerWithContext(nil)
	}
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

func (i *informer) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	return i.beforeStart(func() { i.onError = handler })
}

func (i *informer) beforeStart(set func()) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.started {
		return errStarted
	}
	set()
	return nil
}

func (*informer) isKubestows() {}

// HasStarted is in no interface, but programs find it on client-go's informer.
func (i *informer) HasStarted() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.started
}

func (i *informer) IsStopped() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.stopped
}

func (i *informer) HasSynced() bool { return isClosed(i.table.Whole()) }

func (i *informer) HasSyncedChecker() cache.DoneChecker {
	return handlers.Checker("informer for "+i.resource(), i.table.Whole())
}

func (i *informer) LastSyncResourceVersion() string { return i.table.Version() }

func (i *informer) GetStore() cache.Store { return i.store }

func (i *informer) GetIndexer() cache.Indexer { return i.store }

func (i *informer) AddIndexers(indexers cache.Indexers) error {
	if i.IsStopped() {
		return errors.New("indexer was not added because it has stopped already")
	}
	return i.store.AddIndexers(indexers)
}

func (i *informer) GetController() cache.Controller { return idleController{i} }

// An idleController reports on an informer and, like client-go's, cannot run it.
type idleController struct{ cache.Controller }

func (idleController) Run(<-chan struct{})            {}
func (idleController) RunWithContext(context.Context) {}

// Status describes the informer until it stops. One that has yet to run is Syncing.
func (i *informer) Status() []health.Watch {
	if i.IsStopped() {
		return nil
	}
	listed := isClosed(i.table.Synced())
	watch := i.table.Status()
	if refusal := i.tweaker.refusal.Load(); refusal != nil && watch.LastError == nil {
		watch.LastError = refusal
	}
	switch {
	case i.HasSynced():
	case listed && len(watch.Unreadable) > 0:
		watch.State, watch.LastError = health.Failing, watch.Unreadable[0]
	case watch.State != health.Failing:
		watch.State = health.Syncing
	}
	return []health.Watch{watch}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

package stowcache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/handlers"
)

// An informer is one form of one kind. It implements cache.Informer.
type informer struct {
	key        informerKey
	objectType reflect.Type
	namespaced bool
	scope      scope
	resyncs    resyncs
	// selectsAll means that no namespace is left out, other than by a selector.
	selectsAll bool

	view       engine.View
	release    func()
	log        logr.Logger
	deliveries *tasks
	stopped    chan struct{}
	// requested is unset while only reads have asked for the informer.
	requested atomic.Bool

	mu            sync.Mutex
	registrations map[*handlers.Registration]struct{}

	indexMu sync.Mutex // Held by whoever changes indexes.
	indexes atomic.Pointer[map[string]*index]
}

// AddEventHandler implements cache.Informer.
func (i *informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{})
}

// AddEventHandlerWithResyncPeriod implements cache.Informer.
func (i *informer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &period})
}

// AddEventHandlerWithOptions implements cache.Informer.
func (i *informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, errors.New("the event handler is nil")
	}
	periods := i.resyncs
	if options.ResyncPeriod != nil {
		periods = resyncs{general: allowedPeriod(*options.ResyncPeriod)}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	registration := handlers.Register(i.view, handler, handlers.Options{
		Name: fmt.Sprintf("%T at %s", handler, engine.CallSite()), Log: ptr.Deref(options.Logger, i.log),
		Resync: periods.general, NamespaceResync: periods.namespaces,
	})
	if i.IsStopped() || !i.deliveries.add(registration.Run) {
		registration.Cancel()
		return nil, fmt.Errorf("handler %T was not added to the informer because it has stopped already", handler)
	}
	if i.registrations == nil {
		i.registrations = map[*handlers.Registration]struct{}{}
	}
	i.registrations[registration] = struct{}{}
	return registration, nil
}

// RemoveEventHandler implements cache.Informer. It leaves another informer's handler alone.
func (i *informer) RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error {
	registration, ok := handle.(*handlers.Registration)
	if !ok {
		return fmt.Errorf("a %T is not a registration of this cache", handle)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if _, ok := i.registrations[registration]; ok {
		delete(i.registrations, registration)
		registration.Cancel()
	}
	return nil
}

// HasSynced reports whether there is something to serve. One unreadable object or
// failing namespace does not hold it back, since reads can name those.
func (i *informer) HasSynced() bool { return isClosed(i.view.Synced()) }

// HasSyncedChecker implements cache.Informer.
func (i *informer) HasSyncedChecker() toolscache.DoneChecker {
	return handlers.Checker(i.view.Current().Resource(), i.view.Synced())
}

// IsStopped implements cache.Informer.
func (i *informer) IsStopped() bool { return isClosed(i.stopped) }

func (i *informer) stop() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.IsStopped() {
		close(i.stopped)
	}
	for registration := range i.registrations {
		registration.Cancel()
	}
	i.registrations = nil
}

// awaitSync returns once the informer has synced, or with the reason why it has not.
func (i *informer) awaitSync(ctx context.Context) error {
	if i.HasSynced() {
		return nil
	}
	if _, err := i.await(ctx, "", true); err != nil {
		return err
	}
	// The state is published a moment before the channel is closed.
	select {
	case <-i.view.Synced():
	case <-i.view.Done():
	}
	return nil
}

// await returns a state to read a namespace from, or all if that is empty. It
// reflects this process's tracked writes, unless skipWrites is set.
func (i *informer) await(ctx context.Context, namespace string, skipWrites bool) (*engine.State, error) {
	if state := i.view.Current(); skipWrites && i.HasSynced() && state.Check(namespace) == nil {
		return state, nil
	}
	state, err := i.view.Await(ctx, namespace, engine.Freshness{})
	switch {
	case err == nil:
		return state, nil
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		timeout := apierrors.NewTimeoutError(fmt.Sprintf("failed waiting for %s Informer to sync", i.objectType), 0)
		return nil, fmt.Errorf("%w: %w", timeout, err)
	case health.CauseOf(err) == health.Closed:
		if last := i.view.Current(); last.Check(namespace) == nil {
			return last, nil
		}
	}
	return nil, err
}

package stowcache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/callsite"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/freshness"
	"github.com/kubestow/kubestow/internal/informer"
	"github.com/kubestow/kubestow/internal/informer/naming"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/store"
)

// A kindInformer is one form of one kind. It implements cache.Informer, and client-go's
// SharedIndexInformer too.
type kindInformer struct {
	*informer.Informer
	key        informerKey
	objectType reflect.Type
	scope      scope
	resyncs    resyncs
	// selectsAll means that no namespace is left out, other than by a selector.
	selectsAll bool

	view    engine.View
	store   *store.Store
	release func()
	log     logr.Logger
	// requested is unset while only reads have asked for the informer.
	requested atomic.Bool
	// named is set once the watch has a name that tells the program's author something.
	named atomic.Bool
}

// AddEventHandler implements cache.Informer.
func (i *kindInformer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{})
}

// AddEventHandlerWithResyncPeriod implements cache.Informer.
func (i *kindInformer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &period})
}

// AddEventHandlerWithOptions implements cache.Informer.
func (i *kindInformer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	periods := i.resyncs
	if options.ResyncPeriod != nil {
		periods = resyncs{general: allowedPeriod(*options.ResyncPeriod)}
	}
	name, known := naming.Of(handler)
	if name == "" {
		name, known = callsite.FindInProgram()
		name = fmt.Sprintf("%T at %s", handler, name)
	}
	if known && i.named.CompareAndSwap(false, true) {
		i.view.Rename(name)
	}
	return i.AddHandler(handler, informer.HandlerOptions{
		Name: name, Log: ptr.Deref(options.Logger, i.log),
		Resync: periods.general, NamespaceResync: periods.namespaces,
	})
}

// HasSynced reports whether there is something to serve. One unreadable object or
// failing namespace does not hold it back, since reads can name those.
func (i *kindInformer) HasSynced() bool { return notify.IsClosed(i.view.Synced()) }

// awaitSync returns once the informer has synced, or with the reason why it has not.
func (i *kindInformer) awaitSync(ctx context.Context) error {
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

// awaitSyncThroughFailures is awaitSync for GetInformer. A controller that gets an error from
// that asks again only after 10 s, so a failure is waited out for as long.
func (i *kindInformer) awaitSyncThroughFailures(ctx context.Context) error {
	const retryPeriod = 10 * time.Second
	timeout := time.After(retryPeriod)
	err := i.awaitSync(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	select {
	case <-i.view.Synced():
	case <-i.view.Done():
	case <-timeout:
	case <-ctx.Done():
		return err
	}
	return i.awaitSync(ctx)
}

// await returns a state to read a namespace from, or all if that is empty. It
// reflects this process's tracked writes, unless skipWrites is set.
func (i *kindInformer) await(ctx context.Context, namespace string, skipWrites bool) (state engine.State, err error) {
	if skipWrites {
		state, err = i.view.AwaitListed(ctx, namespace)
	} else {
		state, err = i.view.Await(ctx, namespace, freshness.Requirement{})
	}
	switch {
	case err == nil:
		return state, nil
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		timeout := apierrors.NewTimeoutError(fmt.Sprintf("failed waiting for %s Informer to sync", i.objectType), 0)
		return state, fmt.Errorf("%w: %w", timeout, err)
	case health.CauseOf(err) == health.Closed:
		if last := i.view.Current(); last.Scope.Check(namespace) == nil {
			return last, nil
		}
	}
	return state, err
}

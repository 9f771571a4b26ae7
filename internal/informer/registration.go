package informer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/callsite"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/table"
)

// HandlerOptions describe one handler's subscription.
type HandlerOptions struct {
	Name   string
	Log    logr.Logger
	Resync time.Duration
	// NamespaceResync replaces Resync for the objects of some namespaces.
	NamespaceResync map[string]time.Duration
}

// A Registration is one handler's subscription. It implements client-go's
// ResourceEventHandlerRegistration.
type Registration struct {
	view         engine.View
	handler      cache.ResourceEventHandler
	options      HandlerOptions
	caller       context.Context // It only names the handler.
	subscription *feed.Subscription
	released     released
	panicked     bool
	synced, done chan struct{}
}

func (i *Informer) newRegistration(view engine.View, handler cache.ResourceEventHandler, options HandlerOptions) *Registration {
	r := &Registration{
		view: view, handler: handler, options: options,
		caller:   callsite.WithName(context.Background(), "the event handler "+options.Name),
		released: released{metadataOf: view.Codec.MetadataOnly},
		synced:   make(chan struct{}), done: make(chan struct{}),
	}
	r.subscription = i.view.Subscribe(feed.Options{
		Name: options.Name, Log: options.Log, Resync: options.Resync, NamespaceResync: options.NamespaceResync,
		BacklogLimit: i.view.Config().BacklogLimit,
		OnCaughtUp: func() {
			if notify.IsClosed(i.synced) {
				close(r.synced)
				return
			}
			i.running.Go(func() {
				select {
				case <-i.synced:
					close(r.synced)
				case <-r.done:
				}
			})
		},
	})
	return r
}

// run calls the handler until the registration is cancelled or its watch stops.
func (r *Registration) run() {
	defer close(r.done)
	defer r.released.clear()
	if h, ok := r.handler.(consistencyHandler); ok && r.view.Config().VariesNamespaces() {
		var polling sync.WaitGroup
		defer polling.Wait()
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		polling.Go(func() { r.endLostWaits(ctx, h) })
	}
	r.subscription.Run(context.Background(), func(change feed.Change) bool {
		r.deliver(change)
		return true
	})
}

func (r *Registration) deliver(change feed.Change) {
	switch change.Kind {
	case feed.Added:
		r.add(change)
	case feed.Updated:
		r.onUpdate(change.Old, change.New)
	case feed.Resynced:
		if change.Initial { // Its shard has come, and most handlers would pass over a resync.
			r.onAdd(change.New, true)
		} else {
			r.onUpdate(change.Old, change.New)
		}
	case feed.Deleted:
		// Handlers written for client-go never see a tombstone for a recreated
		// object, and many would panic on one.
		r.released.take(change.Old)
		r.onDelete(change.Old, change.Inferred && !change.Recreated)
	case feed.Released:
		r.release(change.Old)
	case feed.Listed:
		for _, gone := range r.released.takeAll(change.Covers) {
			r.onDelete(gone, true)
		}
	}
}

// add continues the history of an object that the handler knows from before a release.
func (r *Registration) add(change feed.Change) {
	last, e := r.released.take(change.New), change.New
	switch {
	case last.Entry == nil:
		r.onAdd(e, change.Initial)
	case r.view.Codec.IsRecreated(last.Entry, e):
		r.onDelete(last.Entry, false)
		r.onAdd(e, change.Initial)
	case last.metadataOnly: // A handler would compare the rest of an old state.
		r.onAdd(e, change.Initial)
	default:
		r.onUpdate(last.Entry, e)
		if r.view.Config().Shards != nil { // The last owner may have left work undone.
			r.onAdd(e, true)
		}
	}
}

func (r *Registration) onAdd(e *table.Entry, initial bool) {
	r.call(nil, e, func(_, object any) { r.handler.OnAdd(object, initial) })
}

func (r *Registration) onUpdate(old, e *table.Entry) { r.call(old, e, r.handler.OnUpdate) }

func (r *Registration) onDelete(e *table.Entry, tombstone bool) {
	r.call(nil, e, func(_, object any) {
		if tombstone {
			object = cache.DeletedFinalStateUnknown{Key: e.Key(), Obj: object}
		}
		r.handler.OnDelete(object)
	})
}

// call crashes the process on a panic, unless client-go is told not to.
func (r *Registration) call(old, e *table.Entry, handle func(old, object any)) {
	if r.panicked {
		time.Sleep(time.Second) // Where panics are survived, they must not spin.
	}
	r.panicked = true
	defer utilruntime.HandleCrashWithLogger(r.options.Log)
	object, err := r.view.ForCallback(r.caller, e)
	oldObject := object
	if err == nil && old != nil && old != e {
		oldObject, err = r.view.ForCallback(r.caller, old)
	}
	if err == nil {
		handle(oldObject, object)
		r.view.Returned(oldObject)
		r.view.Returned(object)
	} else {
		r.options.Log.Error(err, "An event cannot be delivered", "handler", r.options.Name)
	}
	r.panicked = false
}

// ShutdownChan is closed once the handler will not be called again. cache.ShutDownEventHandler needs it.
func (r *Registration) ShutdownChan() <-chan struct{} { return r.done }

// HasSynced reports whether the informer has synced, and the handler has returned from
// each initial add.
func (r *Registration) HasSynced() bool { return notify.IsClosed(r.synced) }

// HasSyncedChecker is HasSynced as a channel.
func (r *Registration) HasSyncedChecker() cache.DoneChecker {
	return checker{fmt.Sprintf("%s, event handler %s", r.view.Current().Resource(), r.options.Name), r.synced}
}

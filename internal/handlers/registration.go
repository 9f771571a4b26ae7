// Package handlers delivers a table's changes to client-go event handlers, for
// both adapters.
package handlers

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/feed"
)

// Options describe one handler's subscription.
type Options struct {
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
	options      Options
	borrower     string
	subscription *feed.Subscription
	synced, done chan struct{}
}

// Register subscribes a handler from now on. The caller must Run the result, once.
func Register(view engine.View, handler cache.ResourceEventHandler, options Options) *Registration {
	r := &Registration{view: view, handler: handler, options: options, synced: make(chan struct{}), done: make(chan struct{})}
	r.borrower = "the event handler " + options.Name
	r.subscription = view.Subscribe(feed.Options{
		Name: options.Name, Log: options.Log, Resync: options.Resync, NamespaceResync: options.NamespaceResync,
		// controller-runtime's client waits to see each delete that it made.
		KeepDeletes: true,
		OnCaughtUp:  func() { close(r.synced) },
	})
	return r
}

// Run calls the handler until the registration is cancelled or its table stops.
func (r *Registration) Run() {
	defer close(r.done)
	panicked := false
	r.subscription.Run(context.Background(), func(change feed.Change) bool {
		if panicked {
			time.Sleep(time.Second) // Where panics are survived, they must not spin.
		}
		panicked = !r.tryDeliver(change)
		return true
	})
}

// tryDeliver crashes the process on a panic, unless client-go is told not to.
func (r *Registration) tryDeliver(change feed.Change) (returned bool) {
	defer utilruntime.HandleCrashWithLogger(r.options.Log)
	r.deliver(change)
	return true
}

func (r *Registration) deliver(change feed.Change) {
	if change.Kind == feed.Released {
		return // The interface has only OnDelete, which would be false.
	}
	object := r.view.Lend(change.Subject(), r.borrower)
	switch {
	case change.Kind == feed.Added:
		r.handler.OnAdd(object, change.Initial)
	case change.Kind == feed.Updated:
		old := r.view.Lend(change.Old, r.borrower)
		r.handler.OnUpdate(old, object)
		r.view.Return(old)
	case change.Kind == feed.Resynced:
		r.handler.OnUpdate(object, object)
	case change.Inferred && !change.Recreated:
		r.handler.OnDelete(cache.DeletedFinalStateUnknown{Key: change.Old.Key(), Obj: object})
	default:
		// Handlers written for client-go never see a tombstone for a recreated
		// object, and many would panic on one.
		r.handler.OnDelete(object)
	}
	r.view.Return(object)
}

// Cancel drops the backlog, and makes Run return after any call that is under way.
func (r *Registration) Cancel() { r.subscription.Cancel() }

// ShutdownChan is closed once Run has returned. cache.ShutDownEventHandler needs it.
func (r *Registration) ShutdownChan() <-chan struct{} { return r.done }

// HasSynced reports whether the handler has returned from each initial add.
func (r *Registration) HasSynced() bool { return cache.IsDone(r.HasSyncedChecker()) }

// HasSyncedChecker is HasSynced as a channel.
func (r *Registration) HasSyncedChecker() cache.DoneChecker {
	return Checker(fmt.Sprintf("%s, event handler %s", r.view.Current().Resource(), r.options.Name), r.synced)
}

// Checker returns a DoneChecker for a channel.
func Checker(name string, done <-chan struct{}) cache.DoneChecker { return checker{name, done} }

type checker struct {
	name string
	done <-chan struct{}
}

func (c checker) Name() string          { return c.name }
func (c checker) Done() <-chan struct{} { return c.done }

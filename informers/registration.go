package informers

import (
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/handlers"
)

const minResync = time.Second

// A registration has synced once both its handler and its informer have.
type registration struct {
	*handlers.Registration
	synced chan struct{}
}

func (r *registration) HasSynced() bool { return isClosed(r.synced) }

func (r *registration) HasSyncedChecker() cache.DoneChecker {
	return handlers.Checker(r.Registration.HasSyncedChecker().Name(), r.synced)
}

func (r *registration) awaitSync(informerSynced <-chan struct{}) {
	for _, synced := range [...]<-chan struct{}{r.Registration.HasSyncedChecker().Done(), informerSynced} {
		select {
		case <-synced:
		case <-r.ShutdownChan():
			if !isClosed(synced) {
				return
			}
		}
	}
	close(r.synced)
}

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	log, resync := ptr.Deref(options.Logger, i.settings.logger()), ptr.Deref(options.ResyncPeriod, i.resync)
	if resync > 0 && resync < minResync {
		log.Info("The resync period is too short, and is raised", "asked", resync, "used", minResync)
		resync = minResync
	}
	name := fmt.Sprintf("%s (%T)", engine.CallSite(), handler)

	i.mu.Lock()
	defer i.mu.Unlock()
	if i.stopped {
		// Programs look for client-go's words.
		return nil, fmt.Errorf("handler %s was not added to shared informer because it has stopped already", name)
	}
	r := &registration{
		Registration: handlers.Register(i.table.View(), handler, handlers.Options{Name: name, Log: log, Resync: resync}),
		synced:       make(chan struct{}),
	}
	i.registrations[r] = struct{}{}
	if i.started {
		i.deliverTo(r)
	}
	return r, nil
}

func (i *informer) deliverTo(r *registration) {
	i.delivering.Go(r.Run)
	i.delivering.Go(func() { r.awaitSync(i.table.Whole()) })
}

func (i *informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	r, ok := handle.(*registration)
	if !ok {
		return fmt.Errorf("a %T is not a registration of this informer", handle)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if _, registered := i.registrations[r]; !registered {
		return nil
	}
	delete(i.registrations, r)
	r.Cancel()
	if !i.started {
		r.Run() // It returns at once, and closes the ShutdownChan.
	}
	return nil
}

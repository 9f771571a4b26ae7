package controller

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubestow/kubestow"
)

// Watch has c reconcile the keys that toKeys gives for each change to a mirror's
// objects, where every predicate passes it. An update maps both the old state and
// the new, so that a former owner hears of it too. A [kubestow.Released] change is
// not a delete, and enqueues nothing.
//
// Watch returns at once. A watch given before [Controller.Run] starts with the
// controller, whose workers wait for its initial objects. One given later starts
// now. It ends with ctx, the mirror or the controller, whichever is first, and the
// controller then keeps no reference to it.
//
// If toKeys or a predicate panics, that change is logged and skipped.
func Watch[T any, K comparable](ctx context.Context, c *Controller[K], mirror *kubestow.Mirror[T], toKeys Mapper[T, K], predicates ...Predicate[T]) {
	predicates = slices.Clone(predicates)
	enqueue := func(change kubestow.Change[T]) (err error) {
		defer c.recoverInto(&err)
		for _, passes := range predicates {
			if !passes(change) {
				return nil
			}
		}
		c.Enqueue(keysOf(change, toKeys)...)
		return nil
	}
	c.runWatch(ctx, mirror.Done(), func(ctx context.Context, synced func()) {
		name := kubestow.Named("controller " + c.name)
		for change := range mirror.Changes(ctx, name, kubestow.AfterInitial(synced), kubestow.ResyncEvery(c.settings.resync)) {
			switch change.Type {
			case kubestow.Released:
				c.released.Add(change.Old.Key().Namespace, true)
				continue
			case kubestow.Added:
				c.released.Remove(change.New.Key().Namespace)
			}
			if err := enqueue(change); err != nil {
				c.log.Error(err, "Skipped a change", "resource", mirror.Status().Resource, "object", change.Latest().Key())
			}
		}
		if ctx.Err() == nil {
			c.log.Info("A mirror has ended, so its changes are no longer reconciled", "resource", mirror.Status().Resource)
		}
	})
}

// runWatch calls follow in a goroutine once c has started, unless the watch ends first.
func (c *Controller[K]) runWatch(ctx context.Context, mirrorDone <-chan struct{}, follow func(ctx context.Context, synced func())) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() != nil {
		return
	}
	holdsWorkers := !c.hasStarted()
	if holdsWorkers {
		c.unsynced.Add(1)
	}
	c.meters.watches.Add(1)
	c.meters.syncing.Add(1)
	synced := sync.OnceFunc(func() {
		c.meters.syncing.Add(-1)
		if holdsWorkers {
			c.unsynced.Done()
		}
	})

	c.watches.Go(func() {
		defer c.meters.watches.Add(-1)
		defer synced()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.lifetime, cancel)()
		select {
		case <-c.started:
			follow(ctx, synced)
		case <-ctx.Done():
		case <-mirrorDone:
		}
	})
}

// keysOf gives a key that both states share only once, since a worker could take
// it between two additions and so reconcile it twice.
func keysOf[T any, K comparable](change kubestow.Change[T], toKeys Mapper[T, K]) []K {
	keys := toKeys(change.Latest())
	if change.Type != kubestow.Updated {
		return keys
	}
	former := toKeys(change.Old)
	if slices.Equal(former, keys) {
		return keys
	}
	return sets.New(keys...).Insert(former...).UnsortedList()
}

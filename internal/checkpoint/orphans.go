package checkpoint

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kubestow/kubestow/internal/failure"
	"github.com/kubestow/kubestow/internal/feed"
)

// namespaceGrace is how long a program has to ask again for the namespaces of its last run.
const namespaceGrace = time.Minute

// resolveOrphans disposes of what is saved for namespaces that have no source, until ctx ends.
func (w *Watch) resolveOrphans(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-w.config.Synced:
	}
	if !w.subject.KnowsNamespaces {
		select {
		case <-ctx.Done():
			return
		case <-time.After(namespaceGrace):
		}
	}
	var backoff failure.Backoff
	for ctx.Err() == nil {
		var namespaces []string
		w.locked(func() {
			maps.DeleteFunc(w.saved.objects, func(namespace string, _ *savedObjects) bool { return w.sources[namespace] == nil })
			maps.DeleteFunc(w.saved.positions, func(namespace string, p *position) bool {
				return len(p.seen)+len(p.offered)+len(p.logged) == 0 && !w.hasSource(namespace)
			})
			namespaces = slices.DeleteFunc(slices.Sorted(maps.Keys(w.saved.positions)), w.hasSource)
		})
		var failed error
		for _, namespace := range namespaces {
			if err := w.resolve(ctx, namespace); err != nil && ctx.Err() == nil {
				w.subject.Log.Error(err, "Cannot tell what became of the saved objects of a namespace, will try again", "namespace", namespace)
				failed = err
			}
		}
		if failed != nil {
			backoff.Wait(ctx, failed)
			continue
		}
		select {
		case <-ctx.Done():
		case <-w.orphans:
		}
	}
}

// hasSource needs the Collection's lock.
func (w *Watch) hasSource(namespace string) bool {
	if len(w.sources) == 1 {
		for _, only := range w.sources {
			return only.Part.Has(namespace)
		}
	}
	return w.sources[namespace] != nil || w.sources[""] != nil
}

// resolve reports each object that the loop knows in a namespace as deleted or as released.
func (w *Watch) resolve(ctx context.Context, namespace string) error {
	exists, err := w.subject.Survivors(ctx, namespace)
	if err != nil {
		return err
	}
	w.locked(func() {
		c := catchUp{position: w.saved.positions[namespace], codec: w.config.Codec}
		if c.position == nil || w.hasSource(namespace) {
			return
		}
		if c.doubted {
			c.collapse()
		} else {
			c.repeat(nil)
		}
		for _, key := range slices.Sorted(maps.Keys(c.seen)) {
			if last := c.seen[key]; last.gone || !exists(last.Name(), c.codec.UID(last.Entry)) {
				c.advance(key, state{})
			} else {
				c.changes = append(c.changes, feed.Change{Kind: feed.Released, Old: last.Entry, MetadataOnly: last.metadataOnly})
			}
		}
		delete(w.saved.positions, namespace)
		w.journal.push(c.changes)
		w.writes++
	})
	return nil
}

package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubestow/kubestow/internal/wire"
)

// Freshness is how new a State must be, beyond reflecting this process's writes.
type Freshness struct {
	Version string // At least this resource version.
	Present bool   // At least as new as the server is now.
}

// Await returns a State that is ready for reads in a namespace, or in all if that
// is empty: each source concerned has listed or failed, and has caught up with
// this process's tracked writes. If none of them serves, it returns the cause.
func (t *Table) Await(ctx context.Context, namespace string, freshness Freshness) (*State, error) {
	if err := t.awaitNamespaces(ctx, freshness); err != nil {
		return nil, err
	}
	state := t.Current()
	for state.coverage.isPending(namespace) {
		select {
		case <-t.Changed(state):
			state = t.Current()
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), t.lastError())
		}
	}
	c := state.coverage
	if c.closed {
		return nil, c.closedError()
	}
	if err := c.check(namespace); err != nil && (namespace != "" || !c.isServing()) {
		return nil, err
	}
	if freshness == (Freshness{}) && !t.tracksWrites.Load() {
		return state, nil
	}
	return t.catchUp(ctx, state, namespace, freshness)
}

// TracksWrites reports whether reads must call Await or AwaitWrites to see this
// process's writes.
func (t *Table) TracksWrites() bool {
	namespaces := t.Current().coverage.namespaces
	return t.tracksWrites.Load() || namespaces != nil && namespaces.TracksWrites()
}

// AwaitWrites is Await for readers that must not wait for a first list.
func (t *Table) AwaitWrites(ctx context.Context, namespace string) (*State, error) {
	state := t.Current()
	if state.coverage.closed {
		return state, nil
	}
	if state.coverage.namespaces != nil && isClosed(t.synced) {
		return t.Await(ctx, namespace, Freshness{}) // A write may have added a namespace.
	}
	return t.catchUp(ctx, state, namespace, Freshness{})
}

func (t *Table) catchUp(ctx context.Context, state *State, namespace string, freshness Freshness) (*State, error) {
	concerned := state.coverage.concerning(namespace)
	var behind []*source
	for _, s := range concerned {
		if s.synced && (freshness != Freshness{} || s.mirror.OwesWrites()) {
			behind = append(behind, s.source)
		}
	}
	failures := catchUpAll(ctx, behind, freshness)
	latest := t.Current()
	if ctx.Err() != nil && len(failures) > 0 {
		return nil, context.Cause(ctx)
	}
	if latest.coverage != state.coverage && (len(failures) > 0 || latest.coverage.isPending(namespace)) && isClosed(t.synced) {
		return t.Await(ctx, namespace, freshness) // Namespaces have come or gone meanwhile.
	}
	if len(failures) == 0 {
		return latest, nil
	}
	if len(failures) == len(concerned) {
		return nil, failures[behind[0]]
	}
	// Only the reads that cover a source that is behind must fail.
	partial := *latest
	partial.coverage = latest.coverage.with(func(c *coverage) {
		c.standings = slices.Clone(c.standings)
		for i := range c.standings {
			if s := &c.standings[i]; failures[s.source] != nil {
				s.synced, s.failure = false, failures[s.source]
			}
		}
	})
	return &partial, nil
}

func catchUpAll(ctx context.Context, sources []*source, freshness Freshness) map[*source]error {
	if len(sources) == 0 {
		return nil
	}
	const maxAtOnce = 64
	var (
		waiting  sync.WaitGroup
		mu       sync.Mutex
		failures = map[*source]error{}
	)
	slots := make(chan struct{}, maxAtOnce)
	for _, s := range sources {
		slots <- struct{}{}
		waiting.Go(func() {
			defer func() { <-slots }()
			if err := s.catchUp(ctx, freshness); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[s] = err
			}
		})
	}
	waiting.Wait()
	return failures
}

// awaitNamespaces waits until the table has a source for each namespace that its
// selector matches, as freshly as asked.
func (t *Table) awaitNamespaces(ctx context.Context, freshness Freshness) error {
	state := t.Current()
	namespaces := state.coverage.namespaces
	if namespaces == nil || !freshness.Present && !namespaces.TracksWrites() {
		return nil
	}
	wanted, err := namespaces.Await(ctx, "", Freshness{Present: freshness.Present})
	if err != nil {
		return err
	}
	for ; state.coverage.namespacesAsOf < wanted.number && !state.coverage.closed; state = t.Current() {
		select {
		case <-t.Changed(state):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *source) catchUp(ctx context.Context, freshness Freshness) error {
	if freshness.Version != "" {
		if err := s.mirror.AwaitVersion(ctx, freshness.Version); err != nil {
			return err
		}
	}
	if freshness.Present {
		return s.mirror.AwaitPresent(ctx)
	}
	return s.mirror.AwaitWrites(ctx)
}

// Exists asks the server whether an object exists, whatever the selectors say. It
// needs only the right to list.
func (t *Table) Exists(ctx context.Context, namespace, name string) (bool, error) {
	state, err := t.Await(ctx, namespace, Freshness{})
	if err != nil {
		return false, err
	}
	standings := state.coverage.concerning(namespace)
	if len(standings) == 0 || namespace == "" && !state.IsClusterScoped() {
		return false, errors.New("kubestow: a namespace is needed to look for one of " + state.Resource())
	}
	s := standings[0].source
	remote := s.remote
	if endpoint, ok := remote.(*wire.Endpoint); ok {
		narrowed := *endpoint
		narrowed.Form = wire.Metadata
		if !state.IsClusterScoped() {
			narrowed.Namespace = namespace
		}
		remote = &narrowed
	}
	exists := false
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	_, err = remote.List(ctx, options, func(object *wire.Object) error {
		exists = exists || string(object.Name) == name && (state.IsClusterScoped() || string(object.Namespace) == namespace)
		return nil
	})
	if err != nil && ctx.Err() == nil {
		err = s.mirror.Describe("list", err)
	}
	return exists, err
}

package engine

import (
	"context"
	"errors"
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
func (t *Table) TracksWrites() bool { return t.tracksWrites.Load() }

// AwaitWrites is Await for readers that must not wait for a first list.
func (t *Table) AwaitWrites(ctx context.Context, namespace string) (*State, error) {
	state := t.Current()
	if state.coverage.closed {
		return state, nil
	}
	return t.catchUp(ctx, state, namespace, Freshness{})
}

func (t *Table) catchUp(ctx context.Context, state *State, namespace string, freshness Freshness) (*State, error) {
	var behind []*source
	for _, s := range state.coverage.concerning(namespace) {
		if s.synced && (freshness != Freshness{} || s.mirror.OwesWrites()) {
			behind = append(behind, s.source)
		}
	}
	var err error
	switch len(behind) {
	case 0:
	case 1:
		err = behind[0].catchUp(ctx, freshness)
	default:
		err = catchUpAll(ctx, behind, freshness)
	}
	latest := t.Current()
	if latest.coverage != state.coverage && (err != nil || latest.coverage.isPending(namespace)) && ctx.Err() == nil &&
		isClosed(t.synced) {
		return t.Await(ctx, namespace, freshness) // Namespaces have come or gone meanwhile.
	}
	if err != nil {
		return nil, err
	}
	return latest, nil
}

func catchUpAll(ctx context.Context, sources []*source, freshness Freshness) error {
	const maxAtOnce = 64
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var waiting sync.WaitGroup
	slots := make(chan struct{}, maxAtOnce)
	for _, s := range sources {
		slots <- struct{}{}
		waiting.Go(func() {
			defer func() { <-slots }()
			if err := s.catchUp(ctx, freshness); err != nil {
				cancel(err)
			}
		})
	}
	waiting.Wait()
	return context.Cause(ctx)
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

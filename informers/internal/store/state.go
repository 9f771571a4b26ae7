package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/table"
)

// maxWait bounds a read's wait for this process's writes, or for the first list
// of an added namespace. client-go's reads have no context to do that.
const maxWait = 10 * time.Second

// state returns the state that a read in a namespace must see.
func (s *Store) state(namespace string) (*engine.State, error) {
	if !s.config.FollowsNamespaces && !s.view.TracksWrites() || !s.hasListed() {
		return s.view.Current(), nil
	}
	state, err := s.await(s.expired, namespace)
	if errors.Is(err, context.Canceled) {
		ctx, cancel := context.WithTimeout(context.Background(), maxWait)
		defer cancel()
		state, err = s.await(ctx, namespace)
	}
	switch {
	case err == nil:
		return state, nil
	case health.CauseOf(err) == health.Closed:
		return s.view.Current(), nil // A stopped informer's store stays readable.
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the cache of %s has not caught up within %s: %w", s.view.Current().Resource(), maxWait, err)
	}
	return nil, err
}

func (s *Store) await(ctx context.Context, namespace string) (*engine.State, error) {
	if s.config.FollowsNamespaces {
		return s.view.Await(ctx, namespace, engine.Freshness{})
	}
	return s.view.AwaitWrites(ctx, namespace)
}

func (s *Store) hasListed() bool {
	select {
	case <-s.view.Synced():
		return true
	default:
		return false
	}
}

// rows is state for the methods that cannot fail.
func (s *Store) rows() *table.Snapshot {
	state, err := s.state("")
	if err != nil {
		s.view.Logger().V(1).Info("Serving the last known state to a read that cannot fail", "reason", err.Error())
		state = s.view.Current()
	}
	return state.Rows
}

// servesDespite reports whether client-go would answer from whatever its store
// holds: before the first list, and outside an informer's one namespace.
func (s *Store) servesDespite(err error) bool {
	if errors.Is(err, engine.ErrPending) {
		return !s.config.FollowsNamespaces || !s.hasListed()
	}
	return !s.config.FollowsNamespaces && health.CauseOf(err) == health.NotHeld
}

// find yields the entries that match q, or says why some may be missing.
func (s *Store) find(state *engine.State, q table.Query) (iter.Seq[*table.Entry], error) {
	entries, err := state.Find(q, false)
	if err != nil && s.servesDespite(err) {
		return state.Rows.Find(q), nil
	}
	return entries, err
}

func filter(entries iter.Seq[*table.Entry], keep func(*table.Entry) bool) iter.Seq[*table.Entry] {
	return func(yield func(*table.Entry) bool) {
		entries(func(e *table.Entry) bool { return !keep(e) || yield(e) })
	}
}

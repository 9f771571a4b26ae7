package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"strings"
	"time"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/freshness"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/scope"
	"github.com/kubestow/kubestow/internal/table"
)

// maxWait bounds a read's wait, since client-go's reads have no context to do that.
const maxWait = 10 * time.Second

func (s *Store) current() engine.State { return engine.State{Snapshot: s.config.Collection.Current()} }

func (s *Store) hasListed() bool {
	return s.config.Watch != nil && notify.IsClosed(s.config.Watch.Synced())
}

// state returns the state that a read in a namespace must see. It waits for this
// process's writes, and for the first list of an added namespace.
func (s *Store) state(namespace string) (engine.State, error) {
	if !s.hasListed() {
		return s.current(), nil
	}
	state, err := s.config.Watch.Await(s.expired, namespace, freshness.Requirement{})
	if err != nil && errors.Is(err, context.Canceled) {
		ctx, cancel := context.WithTimeout(context.Background(), maxWait)
		defer cancel()
		state, err = s.config.Watch.Await(ctx, namespace, freshness.Requirement{})
	}
	switch {
	case err == nil:
		return state, nil
	case health.CauseOf(err) == health.Closed || s.servesDespite(err):
		return s.current(), nil // A stopped informer's store stays readable.
	case errors.Is(err, context.DeadlineExceeded):
		return state, fmt.Errorf("the cache of %s has not caught up within %s: %w", s.current().Resource(), maxWait, err)
	}
	return state, err
}

// rows is state for the methods that cannot fail. A namespace that has never been listed
// would pass for empty, so they wait for it as long as it takes.
func (s *Store) rows() *table.Snapshot {
	state, err := s.state("")
	if err != nil {
		s.config.Watch.Logger().V(1).Info("Serving the last known state to a read that cannot fail", "reason", err.Error())
		state = s.current()
	}
	if !s.varies && len(state.Scope.Sources) <= 1 || s.listOptions.SkipUnreadable || !s.hasListed() || state.Scope.CheckOwnShards() == nil {
		return state.Rows
	}
	for logged := false; ; logged = true {
		changed := s.config.Watch.Changed()
		state = s.current()
		missing := state.Scope.CheckOwnShards()
		if missing == nil || state.Scope.Phase == scope.Closed {
			return state.Rows
		}
		if !logged {
			s.config.Watch.Logger().Info("A read that cannot fail waits for a namespace to be listed", "reason", missing.Error())
		}
		<-changed
	}
}

// notAnObject is what List gives client-go's listers after their look-up by namespace has
// failed. They log that error and filter List instead, where the namespace would look
// empty. An item without metadata is the one thing that makes them return an error.
type notAnObject struct{}

// callingLister names the function of client-go's listers that has called List, if any.
func callingLister() string {
	var callers [4]uintptr // A program may have wrapped the store.
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if name, ok := strings.CutPrefix(frame.Function, "k8s.io/client-go/tools/cache."); ok {
			return name
		}
	}
	return ""
}

// hidesShards reports whether a list of everything may lack other replicas' objects unasked.
// That is so whichever shards are held, so that a mistake shows with one replica too.
func (s *Store) hidesShards() bool {
	return s.varies && !s.listOptions.OwnShards && !s.listOptions.SkipUnreadable && s.current().Scope.Shards != nil
}

// servesDespite reports whether client-go would answer from whatever its store
// holds: before the first list, and outside an informer's one namespace.
func (s *Store) servesDespite(err error) bool {
	if errors.Is(err, scope.ErrPending) {
		return !s.varies || !s.hasListed()
	}
	return !s.varies && health.CauseOf(err) == health.NotHeld
}

// find yields the entries that match q, or says why some may be missing.
func (s *Store) find(state engine.State, q table.Query) (iter.Seq[*table.Entry], error) {
	entries, err := state.Find(q, s.listOptions)
	if err != nil && s.servesDespite(err) {
		return state.Rows.Find(q), nil
	}
	return entries, err
}

func (s *Store) holdAll() decode.Use {
	if s.config.Watch == nil {
		return decode.ForRead
	}
	return s.config.Watch.HoldAll()
}

func (s *Store) countList(objects int) {
	if s.config.Watch != nil {
		s.config.Watch.CountList(objects)
	}
}

func (s *Store) watchVersion() string {
	if s.config.Watch == nil {
		return ""
	}
	return s.config.Watch.Version()
}

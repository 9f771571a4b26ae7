package graph

import (
	"context"

	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/feed"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/table"
)

// A source is a collection as the present round sees it.
type source struct {
	graph        *Graph
	view         engine.View
	node         *Node // Nil unless this Graph computes it.
	subscription *feed.Subscription
	stop         context.CancelFunc
	edges        int

	round  uint64
	state  engine.State
	synced bool
	// These say how state differs from that of the round before.
	before *table.Snapshot
	// changed has the keys, and whether the last change of each was a release.
	changed map[string]bool
	// failuresChanged is set if other reads than before may fail.
	failuresChanged bool
}

func (g *Graph) sourceOf(ctx context.Context, view engine.View) *source {
	if s := g.sources[view.Collection()]; s != nil {
		return s
	}
	s := &source{graph: g, view: view, node: g.nodeOf(view.Collection())}
	// Only the keys of changes are used, so nothing is lost where they are merged.
	s.subscription = view.Subscribe(feed.Options{Name: "derived collections", BacklogLimit: feed.LargeBacklog, ChangesOnly: true})
	if ctx, s.stop = context.WithCancel(ctx); s.node == nil {
		g.watching.Go(func() {
			for ctx.Err() == nil {
				changed := view.Changed()
				notify.Wake(g.wake)
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
		})
	}
	g.sources[view.Collection()] = s
	return s
}

// refresh chooses the state for this round. It fails if that would close a cycle.
func (s *source) refresh(ctx context.Context) error {
	if s.round == s.graph.round {
		return nil
	}
	if s.node != nil {
		if err := s.node.refresh(ctx); err != nil {
			return err
		}
	}
	last := s.state
	// Only between transactions do the snapshot and the feed agree.
	s.view.Collection().Between(func(*table.Snapshot) {
		s.round, s.state, s.synced = s.graph.round, s.view.Current(), notify.IsClosed(s.view.Synced())
		for change, ok := s.subscription.Pop(); ok; change, ok = s.subscription.Pop() {
			if change.Kind != feed.Listed {
				s.noteChange(change.Subject().Key(), change.Kind == feed.Released)
			}
		}
	})
	if last.Snapshot == nil {
		last = s.state
	}
	s.before, s.failuresChanged = last.Rows, last.Scope != s.state.Scope
	for key := range s.state.Rows.MarkedSince(s.before) {
		s.noteMark(key)
	}
	if s.before != s.state.Rows {
		for mark := range s.state.Rows.AllUnreadable() {
			if earlier := s.before.Unreadable(mark.Key); earlier != nil && !failsSameReads(earlier, mark) {
				s.noteMark(mark.Key)
			}
		}
	}
	return nil
}

func failsSameReads(a, b *table.Unreadable) bool {
	x, xIsComplete := a.Group()
	y, yIsComplete := b.Group()
	return xIsComplete == yIsComplete && x.Equals(y)
}

func (s *source) noteMark(key string) {
	s.noteChange(key, s.changed[key])
	s.failuresChanged = true
}

func (s *source) noteChange(key string, released bool) {
	if s.changed == nil {
		s.changed = map[string]bool{}
	}
	s.changed[key] = released
}

// states yields a key's entry before this round and in it, each with the rows that have it.
func (s *source) states(key string) func(yield func(*table.Snapshot, *table.Entry) bool) {
	return func(yield func(*table.Snapshot, *table.Entry) bool) {
		for _, rows := range [...]*table.Snapshot{s.before, s.state.Rows} {
			if e := rows.Get(key); e != nil && !yield(rows, e) {
				return
			}
		}
	}
}

func (s *source) endRound() { s.before, s.changed, s.failuresChanged = nil, nil, false }

func (s *source) close() {
	s.stop()
	s.subscription.Cancel()
}

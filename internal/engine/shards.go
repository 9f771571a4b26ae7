package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/shard"
	"github.com/kubestow/kubestow/internal/wire"
)

// A ShardSet is the share of the namespaces that running tables hold. Its zero
// value has none. Cluster-scoped resources are always held whole.
type ShardSet struct {
	// Whole lists the namespaced resources that are held whole too.
	Whole []schema.GroupResource

	mu        sync.Mutex
	share     *shard.Share
	followers map[*Table]struct{}
}

// Set changes the share. When it returns, the objects of lost shards have been
// released, and reads in gained ones wait for a list.
func (s *ShardSet) Set(share *shard.Share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.share = share.After(s.current())
	for t := range s.followers {
		t.setShare(s.share)
	}
}

// current needs s.mu.
func (s *ShardSet) current() *shard.Share {
	if s.share == nil {
		s.share = shard.NewShare(shard.Layout{})
	}
	return s.share
}

// AwaitListed returns once each table that has synced has also listed a namespace of a
// gained shard, or ctx ends. It waits through failures.
func (s *ShardSet) AwaitListed(ctx context.Context, namespace string) {
	s.mu.Lock()
	tables := slices.Collect(maps.Keys(s.followers))
	s.mu.Unlock()
	for _, t := range tables {
		for state := t.Current(); state.coverage.isGaining(namespace); state = t.Current() {
			select {
			case <-t.Changed(state):
			case <-ctx.Done():
				return
			}
		}
	}
}

func (c *coverage) isGaining(namespace string) bool {
	s := c.find(namespace)
	return !c.closed && s != nil && s.synced && c.lacks(s, namespace)
}

func (s *ShardSet) divides(id wire.Identity) bool {
	return s != nil && !id.ClusterScoped && !slices.Contains(s.Whole, id.Resource.GroupResource())
}

func (s *ShardSet) follow(t *Table) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.followers == nil {
		s.followers = map[*Table]struct{}{}
	}
	s.followers[t] = struct{}{}
	t.setShare(s.current())
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.followers, t)
	}
}

func (t *Table) setShare(share *shard.Share) {
	t.write(func(tx *txn) {
		t.coverage = t.coverage.with(func(c *coverage) {
			c.wanted, c.standings = share, slices.Clone(c.standings)
			for i := range c.standings {
				s := &c.standings[i]
				s.serving = s.serving.Intersect(share)
				_, s.failure = s.mirror.Standing()
				s.release(tx, func(namespace string) bool { return !s.serving.Has(namespace) })
				if !s.serving.Includes(share) {
					s.mirror.Relist(health.RelistShards)
				}
			}
		})
	})
}

// serves reports whether the source is to hold a namespace's objects.
func (s *source) serves(c *coverage, namespace string) bool {
	return c.wanted == nil || c.find(s.part.Namespace).serving.Has(namespace)
}

// shareListedBy returns the shards that a list with this selector is sure to cover.
func (s *source) shareListedBy(selector string) *shard.Share {
	c := s.table.Current().coverage
	// Where the share has no selector, any in the request is the user's own.
	if ours := c.wanted.Selector(); ours == "" || ours == selector {
		return c.wanted
	}
	return c.find(s.part.Namespace).serving // The share has changed since the request.
}

// WantsNothing implements mirror.List.
func (l *pendingList) WantsNothing() bool { return l.share.IsEmpty() }

// startServing records that a list has covered these shards, and returns those
// of them that are still wanted.
func (s *source) startServing(tx *txn, listed *shard.Share) *shard.Share {
	wanted := tx.coverage.wanted
	if wanted == nil {
		return nil
	}
	serving := listed.Intersect(wanted)
	tx.coverage = tx.coverage.with(func(c *coverage) {
		c.standings = slices.Clone(c.standings)
		c.find(s.part.Namespace).serving = serving
	})
	if !serving.Includes(wanted) {
		s.mirror.Relist(health.RelistShards)
	}
	return serving
}

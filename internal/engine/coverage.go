package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/mirror"
	"github.com/kubestow/kubestow/internal/shard"
)

// ErrPending is the error of a read that did not wait for a first list.
var ErrPending = errors.New("the first list has not finished")

var errSomeShards = errors.New("this replica holds only some shards, so name a namespace, or hold the resource whole")

// A coverage says which namespaces a State can answer for. It never changes once
// it is published.
type coverage struct {
	resource      string
	clusterScoped bool
	closed        bool

	// undecided means that the sources are yet to be chosen, and failure is why
	// that fails, if it does.
	undecided bool
	failure   error
	discovery *mirror.Monitor

	// namespaces is set under a namespace selector, and the sources follow from its
	// state of that number.
	namespaces     *Table
	namespacesAsOf uint64

	wanted    *shard.Share // Nil unless the table is sharded.
	standings []standing   // By namespace, so any that covers all comes first.
}

// A standing is a source's state. It is pending until it has listed or failed.
type standing struct {
	*source
	synced  bool
	serving *shard.Share // The wanted shards that it has listed.
	failure error
}

// lacks reports whether a source has yet to list what a read needs from it.
func (c *coverage) lacks(s *standing, namespace string) bool {
	if !s.synced || c.wanted == nil {
		return !s.synced
	}
	if namespace == "" {
		return !s.serving.Includes(c.wanted)
	}
	return c.wanted.Has(namespace) && !s.serving.Has(namespace)
}

func (c *coverage) with(change func(*coverage)) *coverage {
	next := *c
	change(&next)
	return &next
}

func (t *Table) cover(change func(*coverage)) {
	t.write(func(*txn) { t.coverage = t.coverage.with(change) })
}

// settle publishes the standing of a source. Once synced, it serves whatever fails.
func (t *Table) settle(s *source) {
	c := t.Current().coverage
	if current := c.find(s.part.Namespace); current != nil && current.source == s && !c.lacks(current, "") {
		return
	}
	t.cover(func(c *coverage) {
		c.standings = slices.Clone(c.standings)
		if current := c.find(s.part.Namespace); current != nil && current.source == s {
			current.synced, current.failure = s.mirror.Standing()
		}
	})
}

func (c *coverage) setSources(sources []*source) {
	standings := make([]standing, len(sources))
	for i, s := range sources {
		standings[i].source = s
		if c.wanted != nil {
			standings[i].serving = shard.NewShare(shard.Layout{})
		}
		if current := c.find(s.part.Namespace); current != nil && current.source == s {
			standings[i] = *current
		}
	}
	slices.SortFunc(standings, func(a, b standing) int { return cmp.Compare(a.part.Namespace, b.part.Namespace) })
	c.standings = standings
}

// find returns the standing of the source that covers a namespace, or nil.
func (c *coverage) find(namespace string) *standing {
	if i, ok := c.search(namespace); ok {
		return &c.standings[i]
	}
	return nil
}

func (c *coverage) search(namespace string) (int, bool) {
	if len(c.standings) > 1 {
		i, ok := slices.BinarySearchFunc(c.standings, namespace, func(s standing, namespace string) int {
			return cmp.Compare(s.part.Namespace, namespace)
		})
		if ok {
			return i, true
		}
	}
	return 0, len(c.standings) > 0 && c.standings[0].part.covers(namespace)
}

// concerning returns the sources that a read depends on. The empty namespace
// stands for all.
func (c *coverage) concerning(namespace string) []standing {
	if namespace == "" {
		return c.standings
	}
	if i, ok := c.search(namespace); ok {
		return c.standings[i : i+1]
	}
	return nil
}

// isPending reports whether a read should wait before it is served or refused.
func (c *coverage) isPending(namespace string) bool {
	if c.closed || c.undecided {
		return !c.closed && c.failure == nil
	}
	return slices.ContainsFunc(c.concerning(namespace), func(s standing) bool { return s.failure == nil && c.lacks(&s, namespace) })
}

func (c *coverage) isServing() bool {
	return !c.undecided && !c.isPending("") &&
		(len(c.standings) == 0 || slices.ContainsFunc(c.standings, func(s standing) bool { return s.synced }))
}

// check returns why a read cannot be served, or nil.
func (c *coverage) check(namespace string) error {
	if c.failure != nil {
		return c.failure
	}
	standings := c.concerning(namespace)
	if len(standings) == 0 && c.undecided {
		return ErrPending
	}
	if namespace != "" && (len(standings) == 0 || !c.wanted.Has(namespace)) {
		return &health.Error{Cause: health.NotHeld, Resource: c.resource, Namespace: namespace}
	}
	for i := range standings {
		if s := &standings[i]; c.lacks(s, namespace) {
			return cmp.Or(s.failure, ErrPending)
		}
	}
	if !c.wanted.Has(namespace) {
		return &health.Error{Cause: health.NotHeld, Resource: c.resource, Err: errSomeShards}
	}
	return nil
}

func (c *coverage) closedError() error {
	return &health.Error{Cause: health.Closed, Resource: c.resource}
}

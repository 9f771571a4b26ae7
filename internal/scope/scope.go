// Package scope says which namespaces and shards a watch is to hold, and which it can
// answer for.
package scope

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/shard"
)

// ErrPending is the error of a read that did not wait for a first list.
var ErrPending = errors.New("the first list has not finished")

var errSomeShards = errors.New("this replica holds only some shards, so name a namespace, ask for its own shards, or leave the resource unsharded")

// A Phase is a stage in the life of a watch.
type Phase uint8

// The phases.
const (
	// Starting means that the resource or its namespaces are not known yet.
	Starting Phase = iota
	// Running means that there is a source for each wanted namespace.
	Running
	// Closed means that the watch has stopped.
	Closed
)

// A Scope says what a snapshot can answer for. It never changes.
type Scope struct {
	Cluster       string // Its name, which may be empty.
	Resource      string // Such as "deployments.apps".
	ClusterScoped bool
	Phase         Phase
	// Failure is why the watch cannot start, or why it never did.
	Failure error

	// Generation is that of the wanted namespaces and shards that it follows from.
	Generation uint64
	// NamespacesAsOf is, under a namespace selector, the number of the snapshot of
	// namespaces that it follows from.
	NamespacesAsOf uint64

	Shards  *shard.Share // The wanted ones. Nil unless the watch is sharded.
	Sources []Source     // By namespace, so any that covers all comes first.

	// These spare a read of all namespaces a look at each source.
	pending, anySynced, allSynced bool
	incomplete                    error
}

// Namespaces are those of one source.
type Namespaces struct {
	Namespace string   // Empty for all.
	Except    []string // Those that are left out of all.
}

// Has reports whether a namespace is among n.
func (n *Namespaces) Has(namespace string) bool {
	if n.Namespace != "" {
		return namespace == n.Namespace
	}
	return !slices.Contains(n.Except, namespace)
}

// A Source is the sync status of one list-and-watch loop. What it has not listed is
// pending, unless it has a Failure.
type Source struct {
	Namespaces
	Synced  bool
	Shards  *shard.Share // The wanted shards that it has listed.
	Failure error
	// Owner is the writer's own record of the source, so that it is published with the rows.
	Owner any
}

// New completes a Scope.
func New(s Scope) *Scope {
	s.pending, s.anySynced, s.allSynced, s.incomplete = false, len(s.Sources) == 0, true, nil
	for i := range s.Sources {
		source := &s.Sources[i]
		s.anySynced, s.allSynced = s.anySynced || source.Synced, s.allSynced && source.Synced
		if s.lacks(source, "") {
			s.pending = s.pending || source.Failure == nil
			s.incomplete = cmp.Or(s.incomplete, source.Failure, ErrPending)
		}
	}
	return &s
}

// Everything returns the Scope of a collection that the program fills itself.
func Everything(name string) *Scope {
	return New(Scope{Resource: name, Phase: Running, Sources: []Source{{Synced: true}}})
}

// Error returns an error about a namespace, or about all if that is empty. It wraps err,
// which may be nil.
func (s *Scope) Error(cause health.Cause, namespace string, err error) *health.Error {
	return &health.Error{Cause: cause, Cluster: s.Cluster, Resource: s.Resource, Namespace: namespace, Err: err}
}

// lacks reports whether a source has yet to list what a read needs from it.
func (s *Scope) lacks(source *Source, namespace string) bool {
	if !source.Synced || s.Shards == nil {
		return !source.Synced
	}
	if namespace == "" {
		return !source.Shards.Includes(s.Shards)
	}
	return s.Shards.Has(namespace) && !source.Shards.Has(namespace)
}

// SourceOf returns the source that covers a namespace, or nil.
func (s *Scope) SourceOf(namespace string) *Source {
	if len(s.Sources) > 1 {
		byName := func(source Source, namespace string) int { return cmp.Compare(source.Namespace, namespace) }
		if i, ok := slices.BinarySearchFunc(s.Sources, namespace, byName); ok {
			return &s.Sources[i]
		}
	}
	if len(s.Sources) > 0 && s.Sources[0].Has(namespace) {
		return &s.Sources[0]
	}
	return nil
}

// IsPending reports whether a read in a namespace, or in all if that is empty, should
// wait before it is served or refused.
func (s *Scope) IsPending(namespace string) bool {
	switch {
	case s.Phase != Running:
		return s.Phase == Starting && s.Failure == nil
	case namespace == "":
		return s.pending
	}
	source := s.SourceOf(namespace)
	return source != nil && source.Failure == nil && s.lacks(source, namespace)
}

// IsGaining reports whether a namespace's shard has come, and has yet to be listed.
func (s *Scope) IsGaining(namespace string) bool {
	source := s.SourceOf(namespace)
	return s.Phase == Running && source != nil && source.Synced && s.lacks(source, namespace)
}

// HasAnything reports whether a source has listed, or none is wanted.
func (s *Scope) HasAnything() bool { return s.Phase != Starting && s.Failure == nil && s.anySynced }

// IsServing reports whether a source has listed, and each other one has listed or failed.
func (s *Scope) IsServing() bool { return s.HasAnything() && !s.IsPending("") }

// HasListedAll reports whether each source has listed.
func (s *Scope) HasListedAll() bool { return s.HasAnything() && s.allSynced }

// Check returns why a read in a namespace, or in all if that is empty, cannot be
// served. The error is a *health.Error or ErrPending.
func (s *Scope) Check(namespace string) error {
	if namespace == "" {
		if err := s.CheckOwnShards(); err != nil {
			return err
		}
		return s.CheckAllShards()
	}
	if s.Phase == Starting || s.Failure != nil {
		return cmp.Or(s.Failure, ErrPending)
	}
	source := s.SourceOf(namespace)
	if source == nil || !s.Shards.Has(namespace) {
		return s.Error(health.NotHeld, namespace, nil)
	}
	if s.lacks(source, namespace) {
		return cmp.Or(source.Failure, ErrPending)
	}
	return nil
}

// CheckOwnShards is Check for all namespaces of the wanted shards.
func (s *Scope) CheckOwnShards() error {
	if s.Phase == Starting || s.Failure != nil {
		return cmp.Or(s.Failure, ErrPending)
	}
	return s.incomplete
}

// CheckAllShards fails unless every shard is wanted.
func (s *Scope) CheckAllShards() error {
	if !s.Shards.Has("") {
		return s.Error(health.NotHeld, "", errSomeShards)
	}
	return nil
}

// Without returns a Scope in which the sources of some namespaces fail.
func (s *Scope) Without(failures map[string]error) *Scope {
	partial := *s
	partial.Sources = slices.Clone(s.Sources)
	for i := range partial.Sources {
		if source := &partial.Sources[i]; failures[source.Namespace] != nil {
			source.Synced, source.Failure = false, failures[source.Namespace]
		}
	}
	return New(partial)
}

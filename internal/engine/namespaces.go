package engine

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubestow/kubestow/health"
)

var errNoNamespaceClient = errors.New("a namespace selector needs a client for a real server")

// A NamespaceSet is a set of names that running tables follow. Its zero value is empty.
type NamespaceSet struct {
	mu        sync.Mutex
	names     map[string]struct{}
	changed   chan struct{} // Made when someone waits.
	followers map[*Table]struct{}
}

// Update adds and removes names.
func (s *NamespaceSet) Update(add, remove []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		s.names = map[string]struct{}{}
	}
	for _, name := range add {
		s.names[name] = struct{}{}
	}
	for _, name := range remove {
		delete(s.names, name)
	}
	// A read that follows this call waits for the change to take effect.
	for t := range s.followers {
		t.cover(func(c *coverage) { c.undecided = true })
	}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Names returns the names in order.
func (s *NamespaceSet) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.names))
}

// follow calls apply with the names, now and after each change, until ctx ends.
func (s *NamespaceSet) follow(ctx context.Context, t *Table, apply func(names []string)) {
	s.mu.Lock()
	if s.followers == nil {
		s.followers = map[*Table]struct{}{}
	}
	s.followers[t] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.followers, t)
	}()
	for ctx.Err() == nil {
		s.mu.Lock()
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		names, changed := slices.Sorted(maps.Keys(s.names)), s.changed
		s.mu.Unlock()
		apply(names)
		s.mu.Lock()
		t.cover(func(c *coverage) { c.undecided = isClosed(changed) })
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// followNamespaces repeats a part for each chosen namespace, until ctx ends.
func (r *runner) followNamespaces(ctx context.Context, template Part) {
	apply := func(names []string) {
		parts := make([]Part, len(names))
		for i, name := range names {
			parts[i] = template
			parts[i].Namespace = name
		}
		r.setParts(ctx, parts, false)
	}
	if set := r.engine.config.Namespaces; set != nil {
		set.follow(ctx, r.Table, apply)
		return
	}
	namespaces, release, err := r.watchNamespaces()
	if err != nil {
		r.cover(func(c *coverage) { c.failure = err })
		return
	}
	defer release()
	for ctx.Err() == nil {
		state := namespaces.Current()
		if state.coverage.isServing() {
			var names []string
			for e := range state.Rows.All() {
				names = append(names, e.Key())
			}
			// Those that come need not wait for those that go.
			apply(slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(names), maps.Keys(r.sources))))))
			r.cover(func(c *coverage) { c.undecided, c.namespaces, c.namespacesAsOf = false, namespaces.Table, state.number })
			if len(r.sources) > len(names) {
				r.drain(ctx, names)
				apply(names)
				r.cover(func(c *coverage) { c.undecided = false })
			}
		} else if err := state.coverage.check(""); err != nil && !state.coverage.isPending("") {
			r.cover(func(c *coverage) { c.failure = err })
		}
		select {
		case <-namespaces.Changed(state):
		case <-ctx.Done():
		}
	}
}

func (r *runner) watchNamespaces() (View, func(), error) {
	if r.origin.Client == nil {
		return View{}, nil, &health.Error{Cause: health.Rejected, Resource: r.spec.describe(), Err: errNoNamespaceClient}
	}
	selector := r.engine.config.NamespaceSelector.String()
	spec := Spec{
		Name: "namespace selector", Example: &metav1.PartialObjectMetadata{},
		Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"},
	}
	key := Key{Type: reflect.TypeOf(spec.Example), Resource: spec.Resource, Selection: spec.Name}
	return r.engine.Acquire(key, spec, Origin{
		Client: r.origin.Client, ClusterScoped: true,
		Parts: []Part{{Select: func(options *metav1.ListOptions) { options.LabelSelector = selector }}},
	})
}

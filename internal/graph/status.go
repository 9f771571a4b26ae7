package graph

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/freshness"
	"github.com/kubestow/kubestow/internal/table"
)

// Status describes the watches that the nodes read, and then the nodes.
func (g *Graph) Status() (watches []health.Watch) {
	nodes := g.list()
	for _, view := range g.watchesBehind(nodes) {
		if !slices.ContainsFunc(nodes, func(n *Node) bool { return n.view.Collection() == view.Collection() }) {
			watches = append(watches, view.Status())
		}
	}
	slices.SortFunc(watches, func(a, b health.Watch) int { return strings.Compare(a.ID(), b.ID()) })
	for _, n := range nodes {
		watches = append(watches, n.view.Status())
	}
	return watches
}

// watchesBehind returns what nodes read, directly or not, and this Graph does not compute.
func (g *Graph) watchesBehind(nodes []*Node) (views []engine.View) {
	g.mu.Lock()
	defer g.mu.Unlock()
	seen := map[*source]bool{}
	for nodes = slices.Clone(nodes); len(nodes) > 0; nodes = nodes[1:] {
		for _, e := range nodes[0].edges {
			switch {
			case seen[e.source]:
			case e.node != nil:
				nodes = append(nodes, e.node)
			default:
				views = append(views, e.view)
			}
			seen[e.source] = true
		}
	}
	return views
}

// CatchUp implements engine.Owner.
func (n *Node) CatchUp(ctx context.Context) error {
	if n.spec.Shape == Static {
		return nil
	}
	// A round may find further inputs.
	for asked := map[*engine.Collection]bool{}; ; {
		if err := n.graph.awaitRound(ctx); err != nil {
			return err
		}
		views := slices.DeleteFunc(n.graph.watchesBehind([]*Node{n}), func(view engine.View) bool { return asked[view.Collection()] })
		if len(views) == 0 {
			return nil
		}
		for _, view := range views {
			asked[view.Collection()] = true
			if err := awaitPresent(ctx, view); err != nil {
				return err
			}
		}
	}
}

// awaitPresent fails if even one namespace is behind, since any output may have read it.
func awaitPresent(ctx context.Context, view engine.View) error {
	state, err := view.Await(ctx, "", freshness.Requirement{Present: true})
	if err != nil {
		return err
	}
	for _, source := range state.Scope.Sources {
		// One that has never listed fails its readers by itself.
		if held := view.Current().Scope.SourceOf(source.Namespace); !source.Synced && held != nil && held.Synced && source.Failure != nil {
			return source.Failure
		}
	}
	return nil
}

// Describe implements engine.Owner.
func (n *Node) Describe(w *health.Watch) {
	w.Type, w.Unpacked = n.spec.Type, ""
	if w.LastError == nil && len(w.Unreadable) > 0 {
		w.LastError = w.Unreadable[0]
	}
	inputs := map[string]bool{}
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	for _, e := range n.edges {
		inputs[idOf(e.view)] = true
	}
	w.Derived = &health.Derived{Inputs: slices.Sorted(maps.Keys(inputs)), Recomputations: n.recomputations.Load(), DependenciesOf: n.dependenciesOf}
}

func idOf(view engine.View) string {
	s := view.Current().Scope
	return (&health.Watch{Cluster: s.Cluster, Resource: s.Resource}).ID()
}

func (n *Node) dependenciesOf(namespace, name string) (lines []string) {
	key, rows := table.Key(namespace, name), n.view.Current().Rows
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	if n.edges == nil || rows.Get(key) == nil && rows.Unreadable(key) == nil && n.dependencies[unit{key: key}] == nil {
		return nil
	}
	for _, u := range n.claims.unitsOf(key) {
		if len(n.spec.Inputs) > 0 {
			lines = append(lines, n.describe(u))
		}
		for _, d := range n.dependencies[u] {
			lines = append(lines, d.String())
		}
	}
	return slices.Compact(lines)
}

func (n *Node) describe(u unit) string {
	input := idOf(n.spec.Inputs[u.input].View())
	switch n.spec.Shape {
	case Groups:
		return fmt.Sprintf("%s with the index value %q", input, u.key)
	case Union:
		return fmt.Sprintf("%s %q (input %d)", input, u.key, u.input+1)
	default:
		return fmt.Sprintf("%s %q", input, u.key)
	}
}

// String leaves out the value of an index, which may be any part of an object.
func (d *dependency) String() string {
	text := idOf(d.edge.view)
	switch {
	case d.list == nil && d.term.text == placeholder:
		return text
	case d.list == nil:
		return fmt.Sprintf("%s %q", text, d.term.text)
	case d.list.query.IsEverything():
		return "all of " + text
	}
	q := &d.list.query
	if q.Namespace != "" {
		text += fmt.Sprintf(" in namespace %q", q.Namespace)
	}
	if q.Labels != nil && !q.Labels.Empty() {
		text += fmt.Sprintf(" with the labels %q", q.Labels)
	}
	for _, owner := range q.Owners {
		text += fmt.Sprintf(" owned by %q", owner)
	}
	if q.UID != "" {
		text += fmt.Sprintf(" with the UID %q", q.UID)
	}
	if len(q.Indexed) > 0 {
		text += " by an index"
	}
	return text
}

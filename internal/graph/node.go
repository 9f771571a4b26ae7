package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/callsite"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/handle"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/table"
)

// A Shape says what a node is computed for, and which keys each computation may give.
type Shape uint8

// The shapes.
const (
	// Static is never computed. See Set.
	Static Shape = iota
	// OneToOne is computed for each object of its input, and gives that key.
	OneToOne
	// OneToMany is computed for each object of its input, and gives any keys.
	OneToMany
	// Union is computed for each object of several inputs, and gives that key.
	Union
	// Groups is computed for each value of an index, and gives that as the key.
	Groups
	// Single is computed once, and gives the empty key.
	Single
)

// Spec describes a node.
type Spec struct {
	Name   string
	Type   string // That of its outputs, for the status.
	Shape  Shape
	Inputs []*handle.Handle
	Index  *table.Index // For Groups.
	// Compute emits the outputs of one unit.
	Compute func(*Computation) error
	// Equal compares two outputs.
	Equal func(a, b any) bool
	// OwnLabels says that outputs have labels of their own, and do not inherit any.
	OwnLabels bool
}

// A unit is what is computed as a whole: an object of an input, or a value of the index.
type unit struct {
	input int
	key   string
}

// placeholder starts the key of a mark that stands for outputs whose keys are unknown.
const placeholder = "\x00"

// A Node is a collection, and what it takes to keep it up to date.
type Node struct {
	graph          *Graph
	spec           Spec
	local          *engine.Local
	view           engine.View
	handle         *handle.Handle
	recomputations atomic.Uint64
	setting        sync.Mutex // Orders the calls of Set.

	// The Graph's lock guards these.
	edges        map[*handle.Handle]*edge
	dependencies map[unit][]*dependency
	claims       claims

	// Only Run uses the rest.
	round    uint64
	started  bool // Whether each unit has been computed once.
	failures map[unit]*failure
	requests map[unit]map[requestKey]*request // Those of the units that wait for an answer.
	retryAt  time.Time
	coverage coverage
	builder  table.Builder
	logRate  rate.Sometimes // One cause can fail every unit at once.
}

// Add adds a node. It panics if the name is taken, as a second handler for a path does.
func (g *Graph) Add(spec Spec) *Node {
	n := &Node{
		graph: g, spec: spec, edges: map[*handle.Handle]*edge{}, dependencies: map[unit][]*dependency{},
		claims: newClaims(spec.Shape), failures: map[unit]*failure{}, logRate: rate.Sometimes{First: 10, Interval: 10 * time.Second},
		requests: map[unit]map[requestKey]*request{},
	}
	watch := engine.Spec{Name: callsite.Find(), Description: spec.Name}
	if i := slices.IndexFunc(spec.Inputs, isPacked); i >= 0 && spec.Shape == Union {
		codec := spec.Inputs[i].View().Codec
		watch.ObjectType, watch.ObjectGVK = codec.New(), codec.GVK()
	}
	n.local = g.engine.NewLocal(watch, n)
	n.view = n.local.View()

	g.mu.Lock()
	defer g.mu.Unlock()
	if spec.Name == "" || slices.ContainsFunc(g.nodes, func(other *Node) bool { return other.spec.Name == spec.Name }) {
		panic(fmt.Sprintf("derive: each collection of a graph needs a name of its own, which %q is not", spec.Name))
	}
	if n.handle = handle.New(g.lifetime, g.lifetime, n.view, func() {}); g.lifetime.Err() != nil {
		n.close()
	} else {
		g.nodes = append(g.nodes, n)
		notify.Wake(g.wake)
	}
	return n
}

// isPacked reports whether a mirror's entries can hold the bytes of the objects that it gives.
func isPacked(h *handle.Handle) bool {
	view := h.View()
	return view.Codec != nil && view.IsOwnType() && !view.IsOnDemand()
}

// Handle returns the node as a mirror.
func (n *Node) Handle() *handle.Handle { return n.handle }

// close needs the Graph's lock. It lets go of the inputs, since a program may keep the mirror.
func (n *Node) close() {
	for _, e := range n.edges {
		e.release()
	}
	n.edges, n.dependencies, n.claims, n.failures, n.requests = nil, nil, claims{}, nil, nil
	n.spec.Inputs, n.spec.Compute = nil, nil
	n.local.Close()
}

// refresh brings the node up to date for this round. It fails, having done nothing, if
// that would close a cycle.
func (n *Node) refresh(ctx context.Context) error {
	g := n.graph
	if n.round == g.round {
		return nil
	}
	if i := slices.Index(g.stack, n); i >= 0 {
		return cycleError(g.stack[i:])
	}
	g.stack = append(g.stack, n)
	defer func() { g.stack = g.stack[:len(g.stack)-1] }()
	for _, input := range n.spec.Inputs {
		n.edgeFrom(g.sourceOf(ctx, input.View()), input).isInput = true
	}
	for _, e := range n.edges {
		if err := e.refresh(ctx); err != nil {
			return err
		}
	}
	b := n.plan()
	n.compute(ctx, b)
	if ctx.Err() == nil {
		n.commit(ctx, b)
	}
	n.round = g.round
	return nil
}

func cycleError(nodes []*Node) error {
	var path strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&path, "%q reads ", n.spec.Name)
	}
	fmt.Fprintf(&path, "%q", nodes[0].spec.Name)
	return &health.Error{Cause: health.Cycle, Resource: nodes[0].spec.Name, Err: errors.New(path.String())}
}

func (n *Node) edgeFrom(s *source, h *handle.Handle) *edge {
	e := n.edges[h]
	if e == nil {
		e = newEdge(s, h)
		n.graph.mu.Lock()
		defer n.graph.mu.Unlock()
		n.edges[h] = e
	}
	return e
}

func (n *Node) input(i int) *edge { return n.edges[n.spec.Inputs[i]] }

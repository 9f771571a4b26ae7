package graph

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/internal/decode"
	"github.com/kubestow/kubestow/internal/handle"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/table"
)

// A Computation is one call of a node's function. A read that fails ends it with a panic,
// so that the function never goes on with a part of what it asked for.
type Computation struct {
	ctx   context.Context
	node  *Node
	batch *batch
	unit  unit
	entry *table.Entry // The input's, for a shape that is computed for each object.
	// isLast says that no other unit could run while this one waits.
	isLast bool

	dependencies []*dependency
	outputs      []*table.Entry
	// err is that of a read. It stands even if the function recovers.
	err error
	// unsynced says that the read was of a collection that has never synced, or is awaited.
	unsynced bool
	awaited  *request
}

var errRead = errors.New("derive: a read has failed, and the function must not go on")

// Must ends the computation if err is set.
func (c *Computation) Must(err error) {
	if err != nil {
		c.err = err
		panic(errRead)
	}
}

// Context ends with the Graph's Run.
func (c *Computation) Context() context.Context { return c.ctx }

// Key returns that of the input's object, or the index's value as the name.
func (c *Computation) Key() (namespace, name string) {
	if c.entry == nil {
		return "", c.unit.key
	}
	return c.entry.Namespace(), c.entry.Name()
}

// Object returns the input's object.
func (c *Computation) Object() any {
	return c.readOne(c.node.input(c.unit.input), c.entry, decode.ForEvent)
}

// Members returns the objects of the index's value.
func (c *Computation) Members() iter.Seq[any] {
	query := table.Query{Indexed: []table.IndexMatch{{Index: c.node.spec.Index, Value: c.unit.key}}}
	return c.find(c.node.input(0), &list{query, ownShards()})
}

// Get returns an object of any mirror, or nil, and records the dependency.
func (c *Computation) Get(h *handle.Handle, namespace, name string) any {
	e := c.open(h)
	if e.state.Scope.ClusterScoped {
		namespace = ""
	}
	c.depend(&dependency{edge: e, term: term{isKey: true, text: table.Key(namespace, name)}, namespace: namespace})
	entry, err := e.state.Get(namespace, name)
	c.Must(err)
	return c.readOne(e, entry, decode.ForRead)
}

// Find returns the objects of any mirror that match, and records the dependency.
func Find[F interface{ ApplyToList(*handle.ListRequest) }](c *Computation, h *handle.Handle, filters []F) iter.Seq[any] {
	e := c.open(h)
	request, err := handle.NewListRequest(h, e.state.Rows, filters)
	if c.Must(err); request.Impossible {
		return func(func(any) bool) {}
	}
	l := &list{request.Query, request.ListOptions}
	l.query.UIDOf = e.view.Codec.UID
	for _, t := range e.termsOf(&l.query) {
		c.depend(&dependency{edge: e, term: t, list: l})
	}
	return c.find(e, l)
}

func (c *Computation) open(h *handle.Handle) *edge {
	s := c.node.graph.sourceOf(c.ctx, h.View())
	c.Must(s.refresh(c.ctx))
	e := c.node.edgeFrom(s, h)
	if len(e.byTerm) == 0 && !e.isInput {
		e.hasJustClosed() // No earlier read needs to hear of it.
	}
	if err := e.check(); err != nil {
		c.unsynced = !e.synced
		c.depend(&dependency{edge: e, term: term{isKey: true, text: placeholder}}) // It keeps the edge.
		c.Must(err)
	}
	return e
}

func (c *Computation) depend(d *dependency) {
	d.unit = c.unit
	c.dependencies = append(c.dependencies, d)
}

func (c *Computation) find(e *edge, l *list) iter.Seq[any] {
	entries, err := e.state.Find(l.query, l.options)
	c.Must(err)
	if e.handle.View().IsOnDemand() {
		entries = slices.Values(c.fetch(e, slices.Collect(entries), l))
	}
	return func(yield func(any) bool) {
		entries(func(entry *table.Entry) bool { return yield(c.read(e, entry, decode.ForRead)) })
	}
}

func (c *Computation) readOne(e *edge, entry *table.Entry, use decode.Use) any {
	if entry == nil {
		return nil
	}
	if e.handle.View().IsOnDemand() {
		entry = c.fetch(e, []*table.Entry{entry}, new(list))[0]
	}
	return c.read(e, entry, use)
}

func (c *Computation) read(e *edge, entry *table.Entry, use decode.Use) any {
	object, err := e.handle.View().Shared(c.ctx, entry, use)
	c.Must(err)
	return object
}

// Emit gives an output under any key.
func (c *Computation) Emit(namespace, name string, value any) {
	c.outputs = append(c.outputs, newEntry(&c.node.builder, namespace, name, value))
}

// EmitOwn gives an output under the computation's Key.
func (c *Computation) EmitOwn(value any) {
	switch namespace, name := c.Key(); {
	case c.entry == nil:
		c.Emit(namespace, name, value)
	case c.node.spec.OwnLabels:
		c.outputs = append(c.outputs, c.node.builder.Plain(c.entry.Key(), headerOf(namespace, value), value, decode.SizeOf(value)))
	default:
		c.outputs = append(c.outputs, c.entry.Holding(value, decode.SizeOf(value)))
	}
}

// Forward gives the input's object as the output, still packed if it is.
func (c *Computation) Forward() {
	if c.entry.IsPacked() && isPacked(c.node.spec.Inputs[c.unit.input]) {
		c.outputs = append(c.outputs, c.entry.Clone())
	} else if object := c.Object(); object != nil {
		c.outputs = append(c.outputs, c.entry.Holding(object, decode.SizeOf(object)))
	}
}

// keys returns those of the outputs, and fails if two are the same.
func (c *Computation) keys() ([]string, error) {
	keys := make([]string, len(c.outputs))
	for i, e := range c.outputs {
		keys[i] = e.Key()
	}
	slices.Sort(keys)
	for i := 1; i < len(keys); i++ {
		if keys[i] == keys[i-1] {
			return nil, fmt.Errorf("two outputs have the key %q", keys[i])
		}
	}
	return keys, nil
}

// Labeled is an output that has labels of its own.
type Labeled interface{ GetLabels() map[string]string }

func newEntry(builder *table.Builder, namespace, name string, value any) *table.Entry {
	return builder.Plain(table.Key(namespace, name), headerOf(namespace, value), value, decode.SizeOf(value))
}

func headerOf(namespace string, value any) *scan.Header {
	header := new(scan.Header)
	switch value := value.(type) {
	case metav1.Object:
		header.SetFrom(value)
	case Labeled:
		header.SetFrom(&metav1.ObjectMeta{Labels: value.GetLabels()})
	}
	header.Namespace = []byte(namespace)
	return header
}

package derive

import (
	"reflect"
	"slices"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/internal/graph"
	"github.com/kubestow/kubestow/internal/handle"
)

// Map has one output for each object of in, under the same key. A nil result leaves the
// object out. An output has the labels and owners of its object, unless its type has a method
// GetLabels() map[string]string.
func Map[In, Out any](g *Graph, name string, in *kubestow.Mirror[In], f func(*Deps, *In) (*Out, error)) *kubestow.Mirror[Out] {
	return add[Out](g, graph.Spec{Name: name, Shape: graph.OneToOne, Inputs: handles(in), Compute: func(c *graph.Computation) error {
		output, err := f((*Deps)(c), as[In](c, c.Object()))
		return emitOwn(c, output, err)
	}})
}

// FlatMap has any number of outputs for each object of in. A key that two objects give is an
// error for both, with the cause [health.DuplicateKey].
func FlatMap[In, Out any](g *Graph, name string, in *kubestow.Mirror[In], f func(*Deps, *In) (map[Key]*Out, error)) *kubestow.Mirror[Out] {
	return add[Out](g, graph.Spec{Name: name, Shape: graph.OneToMany, Inputs: handles(in), Compute: func(c *graph.Computation) error {
		outputs, err := f((*Deps)(c), as[In](c, c.Object()))
		for key, output := range outputs {
			if output != nil {
				c.Emit(key.Namespace, key.Name, output)
			}
		}
		return err
	}})
}

// GroupBy has one output for each value that the index gives any object of in. The value is
// the name in its key. It adds the index to in.
func GroupBy[In, Out any](g *Graph, name string, in *kubestow.Mirror[In], index *kubestow.Index[In], f func(*Deps, []*In) (*Out, error)) *kubestow.Mirror[Out] {
	in.AddIndex(index)
	inputs := handles(in)
	return add[Out](g, graph.Spec{Name: name, Shape: graph.Groups, Inputs: inputs, Index: inputs[0].Index(index), Compute: func(c *graph.Computation) error {
		members := collect[In](c, c.Members())
		if len(members) == 0 {
			return nil
		}
		output, err := f((*Deps)(c), members)
		return emitOwn(c, output, err)
	}})
}

// Single has one output, under the empty key, from whatever f fetches.
func Single[Out any](g *Graph, name string, f func(*Deps) (*Out, error)) *kubestow.Mirror[Out] {
	return add[Out](g, graph.Spec{Name: name, Shape: graph.Single, Compute: func(c *graph.Computation) error {
		output, err := f((*Deps)(c))
		return emitOwn(c, output, err)
	}})
}

// Union has the objects of all its inputs, and keeps those packed that are. A key that two
// inputs have is an error, with the cause [health.DuplicateKey].
func Union[T any](g *Graph, name string, inputs ...*kubestow.Mirror[T]) *kubestow.Mirror[T] {
	return add[T](g, graph.Spec{Name: name, Shape: graph.Union, Inputs: handles(inputs...), Compute: func(c *graph.Computation) error {
		c.Forward()
		return nil
	}})
}

func add[T any](g *Graph, spec graph.Spec) *kubestow.Mirror[T] {
	return (*kubestow.Mirror[T])(addNode[T](g, spec).Handle())
}

func addNode[T any](g *Graph, spec graph.Spec) *graph.Node {
	spec.Type, spec.Equal = reflect.TypeFor[T]().String(), reflect.DeepEqual
	spec.OwnLabels = reflect.TypeFor[*T]().Implements(reflect.TypeFor[graph.Labeled]())
	type comparer interface{ Equal(*T) bool }
	if reflect.TypeFor[*T]().Implements(reflect.TypeFor[comparer]()) {
		spec.Equal = func(a, b any) bool { return a.(comparer).Equal(b.(*T)) } // The collection holds nothing else.
	}
	return g.inner.Add(spec)
}

func emitOwn[T any](c *graph.Computation, output *T, err error) error {
	if output != nil {
		c.EmitOwn(output)
	}
	return err
}

func handles[T any](mirrors ...*kubestow.Mirror[T]) []*handle.Handle {
	if slices.Contains(mirrors, nil) {
		panic("derive: an input is nil")
	}
	all := make([]*handle.Handle, len(mirrors))
	for i, mirror := range mirrors {
		all[i] = (*handle.Handle)(mirror)
	}
	return all
}

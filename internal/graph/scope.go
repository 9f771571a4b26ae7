package graph

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/scope"
	"github.com/kubestow/kubestow/internal/table"
)

// maxReleased bounds the released namespaces that a node remembers.
const maxReleased = 1000

// coverage tells which namespaces a node no longer answers for, where its keys are not
// those of one input.
type coverage struct {
	released []string // Oldest first.
	// crosses is set once an output has had another namespace than its input. A released
	// namespace may then still have outputs.
	crosses bool
}

func (c *coverage) noteOutput(b *batch, input, output *table.Entry) {
	if !c.crosses && input != nil && input.Namespace() != output.Namespace() {
		c.crosses, b.rescope = true, true
	}
}

func (c *coverage) noteReleased(b *batch, namespace string) {
	if namespace != "" && !slices.Contains(c.released, namespace) {
		c.released, b.rescope = append(c.released[max(len(c.released)+1-maxReleased, 0):], namespace), true
	}
}

// worst returns the first error that a reader should not wait out, or else any.
func worst(errs []error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, scope.ErrPending) }); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}

// newScope says what the node can answer for, given its inputs and its failures.
func (n *Node) newScope() *scope.Scope {
	s := scope.Scope{Resource: n.spec.Name}
	unsynced := []error{n.checkInputs()}
	for _, f := range n.failures {
		if f.awaited != nil {
			unsynced = append(unsynced, scope.ErrPending)
		} else if f.unsynced {
			unsynced = append(unsynced, f.err)
		}
	}
	if err := worst(unsynced); !n.started || err != nil && !notify.IsClosed(n.view.Synced()) {
		if !errors.Is(err, scope.ErrPending) {
			s.Failure = err
		}
		return scope.New(s)
	}

	s.Phase, s.Failure = scope.Running, unsynced[0]
	for i := range n.spec.Inputs {
		s.Failure = cmp.Or(s.Failure, n.input(i).state.Scope.Failure)
	}
	if n.spec.Shape == OneToOne {
		n.coverInput(&s)
	} else {
		n.coverAll(&s)
	}
	for _, f := range n.failures {
		if f.isPending() { // Readers then wait for the list that it waits for.
			uncover(&s, f.group.Namespace(), nil)
		}
	}
	return scope.New(s)
}

func (n *Node) coverInput(s *scope.Scope) {
	input := n.input(0).state.Scope
	s.ClusterScoped, s.Shards, s.Sources = input.ClusterScoped, input.Shards, slices.Clone(input.Sources)
	for i := range s.Sources {
		s.Sources[i].Owner = nil
	}
}

func (n *Node) coverAll(s *scope.Scope) {
	inputs := make([]*scope.Scope, len(n.spec.Inputs))
	for i := range inputs {
		inputs[i] = n.input(i).state.Scope
	}
	n.coverage.released = slices.DeleteFunc(n.coverage.released, func(namespace string) bool {
		return n.coverage.crosses || slices.ContainsFunc(inputs, func(input *scope.Scope) bool {
			return health.CauseOf(input.Check(namespace)) != health.NotHeld
		})
	})
	s.Sources = []scope.Source{{Namespaces: scope.Namespaces{Except: slices.Clone(n.coverage.released)}, Synced: true}}
	for _, input := range inputs {
		for _, source := range input.Sources {
			if !source.Synced {
				uncover(s, source.Namespace, source.Failure)
			}
		}
	}
}

// uncover has reads of a namespace, or of all, wait. Given a failure, they fail instead.
func uncover(s *scope.Scope, namespace string, failure error) {
	at, found := slices.BinarySearchFunc(s.Sources, namespace, func(source scope.Source, namespace string) int {
		return cmp.Compare(source.Namespace, namespace)
	})
	if !found && namespace != "" {
		s.Sources = slices.Insert(s.Sources, at, scope.Source{Namespaces: scope.Namespaces{Namespace: namespace}})
	}
	sources := s.Sources
	if namespace != "" {
		sources = sources[at : at+1]
	}
	for i := range sources {
		sources[i].Synced, sources[i].Failure = false, cmp.Or(sources[i].Failure, failure)
	}
}

package graph

import (
	"slices"
	"time"

	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/table"
)

// A batch is the work of one node in one round.
type batch struct {
	units []unit
	// queued has the same units, and says for each whether anything that it read was released.
	queued map[unit]bool
	// outputs has each key that was given or given up, with its new entry if it has one.
	outputs  map[string]*table.Entry
	released map[string]bool // Those that were given up for a release.
	// rescope is set if the node may answer for other namespaces than before.
	rescope    bool
	waitsUntil time.Time // See deadline.
}

func (b *batch) add(u unit) { b.addReleased(u, false) }

func (b *batch) addReleased(u unit, released bool) {
	if b.queued == nil {
		b.queued = map[unit]bool{}
	}
	wasReleased, ok := b.queued[u]
	if b.queued[u] = wasReleased || released; !ok {
		b.units = append(b.units, u)
	}
}

// plan finds the units that this round's changes affect.
func (n *Node) plan() *batch {
	b := &batch{rescope: n.round == 0}
	for _, e := range n.edges {
		if e.hasJustClosed() || e.failuresChanged {
			b.rescope = true
			e.failing(b.add)
		}
		if e.closed == nil && len(e.byTerm) > 0 {
			for key, released := range e.changed {
				e.affected(key, func(u unit) { b.addReleased(u, released) })
			}
		}
	}
	switch {
	case n.started:
		for i := range n.spec.Inputs {
			n.planChanges(b, i)
		}
	case n.checkInputs() == nil && (n.spec.Index == nil || n.input(0).state.Rows.HasIndex(n.spec.Index)):
		n.started, b.rescope = true, true
		n.planAll(b)
	}
	if now := time.Now(); b.rescope || !n.retryAt.IsZero() && !now.Before(n.retryAt) {
		n.retryAt = time.Time{}
		for u, f := range n.failures {
			if b.rescope && f.ofInput || !now.Before(f.retryAt) {
				b.add(u)
			} else {
				n.retryAt = earlier(n.retryAt, f.retryAt)
			}
		}
	}
	for u := range n.requests {
		if f := n.failures[u]; f != nil && f.awaited != nil && notify.IsClosed(f.awaited.done) {
			b.add(u)
		}
	}
	// Neighbours in key order share their bases, and so decode sooner.
	slices.SortFunc(b.units, compareUnits)
	return b
}

func (n *Node) checkInputs() error {
	var errs []error
	for i := range n.spec.Inputs {
		errs = append(errs, n.input(i).check())
	}
	return worst(errs)
}

func (n *Node) planAll(b *batch) {
	switch n.spec.Shape {
	case Single:
		b.add(unit{})
	case Groups:
		b.add(unit{key: placeholder}) // It fails for the groups that an unreadable object may belong to.
		for _, value := range n.input(0).state.Rows.IndexValues(n.spec.Index) {
			b.add(unit{key: value})
		}
	default:
		for i := range n.spec.Inputs {
			rows := n.input(i).state.Rows
			for e := range rows.All() {
				b.add(unit{i, e.Key()})
			}
			for mark := range rows.AllUnreadable() {
				b.add(unit{i, mark.Key})
			}
		}
	}
}

func (n *Node) planChanges(b *batch, i int) {
	e := n.input(i)
	if e.closed != nil {
		return
	}
	for key, released := range e.changed {
		if n.spec.Shape != Groups {
			b.addReleased(unit{i, key}, released)
			continue
		}
		for _, entry := range e.states(key) {
			values, _ := n.spec.Index.Values(entry) // The table took the entry, so this has worked before.
			for _, value := range values {
				b.addReleased(unit{key: value}, released)
			}
		}
	}
	if n.spec.Shape == Groups && e.failuresChanged {
		if _, err := e.state.Find(table.Query{}, ownShards()); err != nil {
			n.planAll(b)
		}
	}
}

func ownShards() engine.ListOptions { return engine.ListOptions{OwnShards: true} }

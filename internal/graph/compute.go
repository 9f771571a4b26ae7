package graph

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/callsite"
	"github.com/kubestow/kubestow/internal/handle"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/scope"
	"github.com/kubestow/kubestow/internal/table"
)

// The delay before a retry doubles from firstRetry to lastRetry.
const firstRetry, lastRetry = 100 * time.Millisecond, 30 * time.Second

// A failure is why a unit's outputs are out of date.
type failure struct {
	err error
	// ofInput says that a read failed, and unsynced that the node must not sync without it.
	ofInput, unsynced bool
	awaited           *request // Set if the read is still under way.
	// released says that something it read has been released since it was last computed.
	released bool
	// group is that of the input's object. hasLabels says that its labels are known.
	group     *table.Group
	hasLabels bool

	delay   time.Duration
	retryAt time.Time
}

func (f *failure) isPending() bool { return errors.Is(f.err, scope.ErrPending) }

// compute runs the batch's units, which may add others.
func (n *Node) compute(ctx context.Context, b *batch) {
	if len(b.units) == 0 {
		return
	}
	ctx = callsite.WithName(ctx, "the derived collection "+n.spec.Name)
	b.outputs = make(map[string]*table.Entry, len(b.units))
	var waiting []*Computation // Those that have stepped aside, oldest first.
	for ctx.Err() == nil && len(b.units)+len(waiting) > 0 {
		c := &Computation{ctx: ctx, node: n, batch: b, isLast: len(b.units)+len(waiting) == 1}
		switch {
		case len(waiting) > 0 && notify.IsClosed(waiting[0].awaited.done):
			c.unit, waiting = waiting[0].unit, waiting[1:]
		case len(b.units) > 0:
			c.unit, b.units = b.units[0], b.units[1:]
		default:
			if c = waiting[0]; c.awaited.overdue || !c.awaited.await(ctx, b.deadline()) {
				n.graph.goOnWithout(c.awaited)
				n.record(b, c, nil, n.failureOf(c, nil))
				waiting = waiting[1:]
			}
			continue
		}
		if keys, failed := n.run(c); c.awaited != nil {
			waiting = append(waiting, c)
		} else {
			n.endRequests(c.unit)
			n.record(b, c, keys, failed)
		}
	}
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	maps.DeleteFunc(n.edges, func(_ *handle.Handle, e *edge) bool {
		unused := len(e.byTerm) == 0 && !e.isInput
		if unused {
			e.release()
		}
		return unused
	})
}

func (n *Node) run(c *Computation) (keys []string, _ *failure) {
	if n.spec.Shape != Groups && n.spec.Shape != Single {
		rows := n.input(c.unit.input).state.Rows
		if mark := rows.Unreadable(c.unit.key); mark != nil {
			group, hasLabels := mark.Group()
			return nil, &failure{err: mark.Err, ofInput: true, group: group, hasLabels: hasLabels}
		}
		if c.entry = rows.Get(c.unit.key); c.entry == nil {
			return nil, nil
		}
	}
	n.recomputations.Add(1)
	err := n.call(c)
	if err == nil && c.err == nil {
		if keys, err = c.keys(); err == nil {
			return keys, nil
		}
	}
	if c.awaited != nil {
		return nil, nil
	}
	return nil, n.failureOf(c, err)
}

// failureOf takes the function's error, which counts only if no read has failed.
func (n *Node) failureOf(c *Computation, err error) *failure {
	f := &failure{err: c.err, ofInput: c.err != nil, unsynced: c.unsynced, awaited: c.awaited, group: table.NamespaceGroup("")}
	if c.entry != nil {
		f.group, f.hasLabels = c.entry.Group(), true
	}
	if !f.ofInput {
		// The text is kept and not the error, which could pass for NotFound.
		const maxText = 500
		f.err = fmt.Errorf("%.*s", maxText, err.Error())
	}
	// A watch that cannot sync logs that itself, and so does another collection.
	if !f.unsynced && !f.isPending() && !errors.Is(f.err, errAhead) && health.CauseOf(f.err) != health.NotComputed {
		n.logError(c.ctx, f.err, c.unit.key)
	}
	return f
}

func (n *Node) call(c *Computation) (err error) {
	defer func() {
		if value := recover(); value != nil && c.err == nil {
			err = fmt.Errorf("panic: %v", value)
			n.logError(c.ctx, err, c.unit.key, "stack", string(debug.Stack()))
		}
	}()
	return n.spec.Compute(c)
}

func (n *Node) logError(ctx context.Context, err error, key string, more ...any) {
	n.logRate.Do(func() {
		if ctx.Err() == nil {
			klog.FromContext(ctx).WithValues(more...).Error(err, "Could not compute an output; will retry", "collection", n.spec.Name, "key", key)
		}
	})
}

// record replaces what is known of a unit. One that has failed keeps its keys.
func (n *Node) record(b *batch, c *Computation, keys []string, f *failure) {
	u, before := c.unit, n.claims.keysOf(c.unit)
	released := b.queued[u] || n.failures[u] != nil && n.failures[u].released
	n.setFailure(b, u, f)
	if f != nil {
		f.released = released
		if keys, c.outputs = before, nil; len(keys) == 0 && n.spec.Shape == Union {
			keys = []string{u.key}
		} else if len(keys) == 0 {
			keys = []string{placeholder + u.key}
		}
	}

	n.graph.mu.Lock()
	for _, d := range n.dependencies[u] {
		d.edge.remove(d)
	}
	for _, d := range c.dependencies {
		d.edge.add(d)
	}
	if n.dependencies[u] = slices.Clip(c.dependencies); len(c.dependencies) == 0 {
		delete(n.dependencies, u)
	}
	n.claims.set(u, keys)
	n.graph.mu.Unlock()

	for _, key := range slices.Concat(before, keys) {
		if _, touched := b.outputs[key]; !touched {
			b.outputs[key] = nil
		}
	}
	for _, e := range c.outputs {
		b.outputs[e.Key()] = e
		n.coverage.noteOutput(b, c.entry, e)
	}
	for _, key := range before {
		if _, kept := slices.BinarySearch(keys, key); kept {
			continue
		}
		if released {
			b.noteReleased(key)
		}
		// The other unit of a duplicate now has the key, and its output was not kept.
		if others := n.claims.unitsOf(key); len(others) == 1 && others[0] != u && b.outputs[key] == nil {
			b.units = append(b.units, others[0])
		}
	}
}

func (b *batch) noteReleased(key string) {
	if b.released == nil {
		b.released = map[string]bool{}
	}
	b.released[key] = true
}

func (n *Node) setFailure(b *batch, u unit, f *failure) {
	last := n.failures[u]
	for _, each := range [...]*failure{last, f} {
		b.rescope = b.rescope || each != nil && (each.unsynced || each.isPending())
	}
	if f == nil {
		delete(n.failures, u)
		return
	}
	if f.delay = firstRetry; last != nil {
		f.delay = min(2*last.delay, lastRetry)
	}
	f.retryAt = time.Now().Add(f.delay)
	n.failures[u], n.retryAt = f, earlier(n.retryAt, f.retryAt)
}

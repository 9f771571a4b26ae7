package graph

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/collection"
	"github.com/kubestow/kubestow/internal/scope"
	"github.com/kubestow/kubestow/internal/table"
)

// A write is one transaction of a node.
type write struct {
	puts              []table.Row
	marks             []*table.Unreadable
	unmarks           []string
	deletes, releases []string
	scope             *scope.Scope // Nil leaves it as it is.
}

// commit publishes what a batch has changed, in one step.
func (n *Node) commit(ctx context.Context, b *batch) {
	if len(b.outputs) == 0 && !b.rescope {
		return
	}
	var w write
	rows := n.view.Current().Rows
	for _, key := range slices.Sorted(maps.Keys(b.outputs)) {
		if mark := n.markOf(ctx, key, b.outputs[key], rows); mark != nil {
			w.marks = append(w.marks, mark)
			continue
		}
		n.stage(&w, rows, key, b.outputs[key], b.released[key])
		if last := rows.Get(key); last != nil && b.released[key] {
			n.coverage.noteReleased(b, last.Namespace())
		}
	}
	if b.rescope {
		w.scope = n.newScope()
	}
	n.apply(&w)
}

// stage adds what makes e the entry of a key. A nil one removes the key.
func (n *Node) stage(w *write, rows *table.Snapshot, key string, e *table.Entry, released bool) {
	switch last := rows.Get(key); {
	case e != nil && (last == nil || !n.isSame(last, e)):
		w.puts = append(w.puts, table.Row{Entry: e})
	case e == nil && last != nil && released:
		w.releases = append(w.releases, key)
	case e == nil && last != nil:
		w.deletes = append(w.deletes, key)
	case rows.Unreadable(key) != nil:
		w.unmarks = append(w.unmarks, key)
	}
}

func (n *Node) isSame(a, b *table.Entry) bool {
	defer func() {
		if value := recover(); value != nil { // To pass an output on is always safe.
			n.logRate.Do(func() {
				klog.Background().Error(nil, "Equal panicked, so the output counts as changed", "collection", n.spec.Name, "key", b.Key(), "panic", value)
			})
		}
	}()
	if a.IsPacked() || b.IsPacked() {
		return n.view.Codec.Equal(a, b)
	}
	return a.Group().Equals(b.Group()) && n.spec.Equal(a.Value(), b.Value())
}

func (n *Node) apply(w *write) {
	if len(w.puts)+len(w.marks)+len(w.unmarks)+len(w.deletes)+len(w.releases) == 0 && w.scope == nil {
		return
	}
	// Only a packed entry's decode can fail, and its watch has checked that.
	_ = n.local.Update(w.puts, func(tx *collection.Txn, s **scope.Scope) {
		if (*s).Phase == scope.Closed {
			return
		}
		for _, key := range w.deletes {
			tx.Delete(key, tx.Get(key))
		}
		for _, key := range w.releases {
			tx.Release(key)
		}
		for _, row := range w.puts {
			tx.Put(row, false)
		}
		for _, key := range w.unmarks {
			tx.Unmark(key)
		}
		for _, mark := range w.marks {
			tx.Mark(mark)
		}
		if w.scope != nil {
			*s = w.scope
		}
	})
}

// markOf returns why a key has no good output, or nil.
func (n *Node) markOf(ctx context.Context, key string, staged *table.Entry, rows *table.Snapshot) *table.Unreadable {
	units := n.claims.unitsOf(key)
	if len(units) == 0 || len(units) == 1 && n.failures[units[0]] == nil {
		return nil
	}
	err, group, hasLabels := &health.Error{Cause: health.NotComputed, Resource: n.spec.Name}, table.NamespaceGroup(""), false
	if f := n.failures[units[0]]; len(units) == 1 {
		err.Err, group = f.err, f.group
		hasLabels = f.hasLabels && (n.spec.Shape == Union || n.spec.Shape == OneToOne && !n.spec.OwnLabels)
	} else {
		var names []string
		for _, u := range slices.SortedFunc(slices.Values(units), compareUnits)[:2] {
			names = append(names, n.describe(u))
		}
		err.Cause, err.Err = health.DuplicateKey, fmt.Errorf("both %s give it", strings.Join(names, " and "))
		if staged != nil {
			group = staged.Group()
		} else if earlier := rows.Unreadable(key); earlier != nil {
			group, _ = earlier.Group()
		} else if last := rows.Get(key); last != nil {
			group = last.Group()
		}
		n.logError(ctx, err.Err, key)
	}
	err.Name = strings.TrimLeft(key, placeholder)
	if name, ok := strings.CutPrefix(err.Name, group.Namespace()+"/"); ok {
		err.Namespace, err.Name = group.Namespace(), name
	}
	return table.NewUnreadable(key, err, group, hasLabels)
}

// Set writes the values of a Static node in one step. A nil one deletes its key.
func Set[T any](n *Node, values map[types.NamespacedName]*T) {
	n.setting.Lock()
	defer n.setting.Unlock()
	var w write
	state := n.view.Current()
	if state.Scope.Phase == scope.Starting {
		w.scope = scope.Everything(n.spec.Name)
	}
	for key, value := range values {
		var e *table.Entry
		if value != nil {
			e = newEntry(&n.builder, key.Namespace, key.Name, value)
		}
		n.stage(&w, state.Rows, table.Key(key.Namespace, key.Name), e, false)
	}
	n.apply(&w)
}

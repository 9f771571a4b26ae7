package engine

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/mirror"
	"github.com/kubestow/kubestow/internal/table"
)

// Bounds on the lists in a status.
const maxUnreadable, maxLargest = 20, 10

// Version returns the resource version that every source has reached, or "" while
// one has not listed.
func (t *Table) Version() string {
	lowest := ""
	for _, s := range t.Current().coverage.standings {
		version := s.mirror.Version()
		if version == "" {
			return ""
		}
		if lowest == "" || mirror.IsBefore(version, lowest) {
			lowest = version
		}
	}
	return lowest
}

// Status describes the table.
func (t *Table) Status() health.Watch {
	state, decoded := t.Current(), t.objects.Stats()
	watch := health.Watch{
		Name: t.spec.Name, Resource: state.Resource(), Objects: state.Rows.Len(),
		UnreadableCount: state.Rows.UnreadableCount(),
		DecodedObjects:  decoded.Objects, DecodedBytes: decoded.Bytes, Decodes: decoded.Decodes, DecodedHits: decoded.Hits,
		FullLists: t.stats.fullLists.Load(), Events: t.stats.events.Load(), Subscribers: t.feed.Status(),
		Measure: func() health.Memory { return measure(t.Current().Rows) },
	}
	if t.spec.Example != nil {
		watch.Type = reflect.TypeOf(t.spec.Example).Elem().String()
	}
	for u := range state.Rows.AllUnreadable() {
		if watch.Unreadable = append(watch.Unreadable, u.Err); len(watch.Unreadable) == maxUnreadable {
			break
		}
	}
	t.stats.mu.Lock()
	watch.Relists, watch.Errors, watch.Unpacked = maps.Clone(t.stats.relists), maps.Clone(t.stats.errors), t.stats.unpacked
	watch.Recent, watch.LastFullList = t.stats.recent(), t.stats.lastFullList
	t.stats.mu.Unlock()
	if watch.Unpacked == "" && state.Rows.PlainCount() > 0 {
		watch.Unpacked = "objects were written to the store as Go values"
	}
	state.coverage.describe(&watch)
	return watch
}

func (t *Table) lastError() error {
	var watch health.Watch
	t.Current().coverage.describe(&watch)
	return watch.LastError
}

// describe sets the fields of watch that come from its sources.
func (c *coverage) describe(watch *health.Watch) {
	watch.State = health.Current
	if c.discovery != nil {
		watch.Sources = append(watch.Sources, c.discovery.Status())
	}
	for _, s := range c.standings {
		status := s.mirror.Status()
		status.Saved = s.saver.status()
		watch.Sources = append(watch.Sources, status)
	}
	worstLast := []health.State{health.Current, health.Stale, health.Syncing, health.Failing}
	var lastErrorAt time.Time
	for i, source := range watch.Sources {
		if slices.Index(worstLast, source.State) > slices.Index(worstLast, watch.State) {
			watch.State = source.State
		}
		if i == 0 || source.CurrentAsOf.Before(watch.CurrentAsOf) {
			watch.CurrentAsOf = source.CurrentAsOf
		}
		if source.LastError != nil && !source.LastErrorAt.Before(lastErrorAt) {
			watch.LastError, lastErrorAt = source.LastError, source.LastErrorAt
		}
	}
	if c.failure != nil {
		watch.State, watch.LastError = health.Failing, c.failure
	} else if c.undecided && len(watch.Sources) == 0 {
		watch.State = health.Syncing
	}
}

func measure(rows *table.Snapshot) health.Memory {
	var memory health.Memory
	namespaces := map[string]health.Size{}
	for e, size := range rows.Sizes() {
		memory.Bytes += int64(size)
		total := namespaces[e.Namespace()]
		namespaces[e.Namespace()] = health.Size{Name: e.Namespace(), Objects: total.Objects + 1, Bytes: total.Bytes + int64(size)}
		memory.Objects = keepLargest(memory.Objects, health.Size{Name: e.Key(), Objects: 1, Bytes: int64(e.Size())})
	}
	for _, size := range namespaces {
		memory.Namespaces = keepLargest(memory.Namespaces, size)
	}
	return memory
}

func keepLargest(largest []health.Size, size health.Size) []health.Size {
	at, _ := slices.BinarySearchFunc(largest, size, func(a, b health.Size) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
	if at == maxLargest {
		return largest
	}
	return slices.Insert(largest[:min(len(largest), maxLargest-1)], at, size)
}

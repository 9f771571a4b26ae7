package engine

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/pack"
	"github.com/kubestow/kubestow/internal/reflector"
	"github.com/kubestow/kubestow/internal/scope"
	"github.com/kubestow/kubestow/internal/table"
)

// Bounds on the lists in a status.
const maxUnreadable, maxLargest = 20, 10

// Version returns the resource version that every source has reached, or "" while
// one has not listed.
func (v View) Version() string {
	lowest := ""
	for _, s := range *v.watch.sources.Load() {
		version := s.Version()
		if version == "" {
			return ""
		}
		if lowest == "" || reflector.IsBefore(version, lowest) {
			lowest = version
		}
	}
	return lowest
}

// Status describes the watch.
func (v View) Status() health.Watch {
	w := v.watch
	state, decoded := w.current(), w.collection.Objects().Stats()
	watch := health.Watch{
		Name: *w.name.Load(), Cluster: state.Scope.Cluster, Resource: state.Resource(), OnDemand: w.spec.onDemand, Objects: state.Rows.Len(),
		UnreadableCount: state.Rows.UnreadableCount(),
		DecodedObjects:  decoded.Objects, DecodedBytes: decoded.Bytes, Decodes: decoded.Decodes, DecodedHits: decoded.Hits,
		DecodeRate: health.DecodeRate{BytesPerSecond: decoded.BytesPerSecond, Site: decoded.Site},
		FullLists:  w.stats.fullLists.Load(), Events: w.stats.events.Load(), Subscribers: w.collection.Subscribers(),
		Measure: func() health.Memory { return Measure(w.collection.Rows()) },
	}
	if w.spec.ObjectType != nil {
		watch.Type = reflect.TypeOf(w.spec.ObjectType).Elem().String()
	}
	for u := range state.Rows.AllUnreadable() {
		if watch.Unreadable = append(watch.Unreadable, u.Err); len(watch.Unreadable) == maxUnreadable {
			break
		}
	}
	w.stats.mu.Lock()
	watch.Relists, watch.Errors, watch.Unpacked = maps.Clone(w.stats.relists), maps.Clone(w.stats.errors), w.stats.unpacked
	watch.Recent, watch.LastFullList = w.stats.recent(), w.stats.lastFullList
	listed := w.stats.largestList.Load()
	watch.LargestList = health.List{Objects: int(listed), Bytes: listed * w.collection.Objects().MeanSize(), Site: w.stats.largestListSite}
	w.stats.mu.Unlock()
	for _, f := range w.fetchings.list() {
		f.AddTo(&watch)
	}
	if watch.Unpacked == "" && state.Rows.PlainCount() > 0 {
		watch.Unpacked = "objects were written to the store as Go values"
	}
	if w.describeSources(state.Scope, &watch); w.local != nil {
		w.local.owner.Describe(&watch)
	}
	return watch
}

func (w *Watch) lastError() error {
	var watch health.Watch
	w.describeSources(w.current().Scope, &watch)
	return watch.LastError
}

// describeSources sets the fields of watch that come from its sources.
func (w *Watch) describeSources(c *scope.Scope, watch *health.Watch) {
	watch.State = health.Current
	if discovery := w.discovery.Load(); discovery != nil {
		watch.Sources = append(watch.Sources, discovery.Status())
	}
	for _, s := range *w.sources.Load() {
		watch.Sources = append(watch.Sources, s.status(c.SourceOf(s.Namespace)))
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
	if c.Failure != nil {
		watch.State, watch.LastError = health.Failing, c.Failure
	} else if c.Phase == scope.Starting && len(watch.Sources) == 0 {
		watch.State = health.Syncing
	}
}

// Measure finds where the memory of rows goes.
func Measure(rows *table.Snapshot) health.Memory { return measure(rows, new(pack.Meter)) }

func measure(rows *table.Snapshot, bases *pack.Meter) health.Memory {
	var memory health.Memory
	namespaces := map[string]health.Size{}
	for e, size := range rows.Sizes(bases) {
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

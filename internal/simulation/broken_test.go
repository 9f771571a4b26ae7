package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
)

// soundHistory has one object that is updated and then recreated, and one that is
// updated and then becomes unreadable. Its reads are at moments 0, 2 and 5.
func soundHistory() *history {
	x1, x2, x3 := object{"x", "1", "one", false}, object{"x", "3", "two", false}, object{"x'", "6", "three", false}
	y1, y2, y3 := object{"y", "2", "one", false}, object{"y", "4", "two", false}, object{"y", "7", "bad", true}
	events := []event{
		{change: kubestow.Added, key: "a/x", new: x1, initial: true},
		{change: kubestow.Added, key: "a/y", new: y1, initial: true},
		{change: kubestow.Updated, key: "a/x", old: x1, new: x2, table: x2},
		{change: kubestow.Updated, key: "a/y", old: y1, new: y2},
		{change: kubestow.Deleted, key: "a/x", old: x2, inferred: true},
		{change: kubestow.Added, key: "a/x", new: x3},
	}
	readOf := func(moment, delivered int, x, y answer) read {
		gets := map[string]answer{"a/x": x, "a/y": y}
		return read{
			moment: moment, held: map[string]bool{"a": true}, gets: gets, getsAtExit: gets,
			delivered: map[string]int{"fast": delivered}, status: health.Watch{State: health.Current},
			settled: moment == 5,
		}
	}
	return &history{
		server: []world{
			{"a/x": x1, "a/y": y1}, {"a/x": x2, "a/y": y1}, {"a/x": x2, "a/y": y2},
			{"a/y": y2}, {"a/x": x3, "a/y": y2}, {"a/x": x3, "a/y": y3},
		},
		scopes: [][]string{{"a/x", "a/y"}}, backlogLimit: 1000,
		reads: []read{
			readOf(0, 2, answer{object: x1}, answer{object: y1}),
			readOf(2, 4, answer{object: x2}, answer{object: y2}),
			readOf(5, 6, answer{object: x3}, answer{err: failure{cause: health.Unreadable}}),
		},
		subscribers: []*subscriber{
			{name: "fast", events: events, stayed: true}, {name: "slow", events: slices.Clone(events), stayed: true},
		},
	}
}

func TestCheckerAcceptsSoundHistory(t *testing.T) {
	if violations := check(soundHistory()); len(violations) > 0 {
		t.Error(violations)
	}
}

func TestCheckerRejectsBrokenHistories(t *testing.T) {
	x := func(h *history, moment int) object { return h.server[moment]["a/x"] }
	tell := func(h *history, e event) { h.subscribers[1].events = append(h.subscribers[1].events, e) }
	for _, test := range []struct {
		guarantee guarantee
		name      string
		damage    func(*history)
	}{
		{exact, "a read loses a field", func(h *history) { h.reads[0].gets["a/x"] = answer{object: object{"x", "1", "on", false}} }},
		{exact, "an event loses a field", func(h *history) { h.subscribers[1].events[5].new.content = "thre" }},
		{exact, "a list lacks an object", func(h *history) { h.reads[0].lists = map[string]listing{"a": {}} }},
		{converges, "a delete is never seen", func(h *history) { h.reads[2].gets["a/x"] = answer{object: x(h, 2)} }},
		{converges, "a failure never heals", func(h *history) { h.reads[2].err = failure{cause: health.Forbidden} }},
		{atomic, "half a relist shows", func(h *history) { h.reads[1].gets["a/x"] = answer{object: x(h, 0)} }},
		{atomic, "a snapshot changes", func(h *history) { h.reads[0].getsAtExit = h.reads[1].gets }},
		{atomic, "an event precedes the table", func(h *history) { h.subscribers[0].events[2].table = x(h, 0) }},
		{ordered, "an update has no add", func(h *history) { h.subscribers[1].events = h.subscribers[1].events[1:] }},
		{ordered, "the last state never comes", func(h *history) { h.subscribers[1].events = h.subscribers[1].events[:5] }},
		{ordered, "a state comes again", func(h *history) {
			h.subscribers[1].events[4] = event{change: kubestow.Updated, key: "a/x", old: x(h, 2), new: x(h, 0)}
			h.subscribers[1].events, h.subscribers[1].stayed = h.subscribers[1].events[:5], false
		}},
		{complete, "the table changes in silence", func(h *history) { h.reads[1].delivered["fast"] = 3 }},
		{complete, "a state that was read is skipped", func(h *history) {
			s := h.subscribers[1]
			s.events[4].old, h.adapter, h.varies = x(h, 0), true, true
			s.events = slices.Delete(s.events, 2, 3)
		}},
		{complete, "merging drops an object that was read", func(h *history) {
			s := h.subscribers[1]
			s.events, s.coalesced = []event{s.events[1], s.events[3], s.events[5]}, true
		}},
		{complete, "a namespace's deletion is silent", func(h *history) {
			h.adapter, h.deletedNamespace = true, "a"
			h.reads[2].held, h.reads[2].delivered = nil, nil
			for key := range h.reads[2].gets {
				h.reads[2].gets[key] = answer{err: failure{cause: health.NotHeld}}
			}
		}},
		{ordered, "a namespace returns with a second add", func(h *history) {
			h.adapter, h.varies = true, true
			tell(h, event{change: kubestow.Added, key: "a/x", new: x(h, 5), initial: true})
		}},
		{ordered, "a handler keeps what went while its namespace was away", func(h *history) {
			h.adapter, h.varies = true, true
			h.server[5]["a/x"], h.reads[2].gets["a/x"] = object{}, answer{}
			h.subscribers[1].events = h.subscribers[1].events[:4]
			h.subscribers, h.reads[2].delivered = h.subscribers[1:], nil
		}},
		{isolated, "a released namespace reads as absent", func(h *history) { h.reads[0].held, h.reads[0].gets["a/x"] = nil, answer{} }},
		{isolated, "a forbidden namespace lists as empty", func(h *history) {
			h.disturbed, h.reads[0].lists = map[string]bool{"a": true}, map[string]listing{"a": {}}
			h.reads[0].gets["a/x"], h.reads[0].gets["a/y"] = answer{err: failure{cause: health.Forbidden}}, answer{err: failure{cause: health.Forbidden}}
		}},
		{quiet, "an unchanged object is updated", func(h *history) {
			tell(h, event{change: kubestow.Updated, key: "a/x", old: x(h, 5), new: x(h, 5)})
		}},
		{quiet, "an unchanged object is deleted", func(h *history) { tell(h, event{change: kubestow.Deleted, key: "a/x", old: x(h, 5)}) }},
		{quiet, "a resync comes unasked", func(h *history) {
			tell(h, event{change: kubestow.Resynced, key: "a/x", old: x(h, 5), new: x(h, 5)})
		}},
		{quiet, "a resync comes early", func(h *history) {
			h.subscribers[1].resync = time.Minute
			tell(h, event{change: kubestow.Resynced, key: "a/x", old: x(h, 5), new: x(h, 5), at: time.Time{}.Add(time.Second)})
		}},
		{quiet, "a resync lists", func(h *history) { h.idle.lists = 1 }},
		{quiet, "an idle watch polls", func(h *history) { h.idle.lists, h.idle.probes = 9, 9 }},
		{identity, "a recreation is an update", func(h *history) {
			s := h.subscribers[1]
			s.events = append(s.events[:4], event{change: kubestow.Updated, key: "a/x", old: x(h, 2), new: x(h, 5)})
		}},
		{bounded, "a backlog grows", func(h *history) {
			h.reads[1].status.Subscribers = []health.Subscriber{{Backlog: 50, BacklogBytes: 5000, Coalescing: true}}
		}},
		{bounded, "one subscriber delays another", func(h *history) { h.reads[1].blocked, h.reads[1].delivered["fast"] = true, 3 }},
		{bounded, "an event is dropped early", func(h *history) { h.subscribers[1].events = slices.Delete(h.subscribers[1].events, 3, 4) }},
		{isolated, "unreadable passes for absent", func(h *history) { h.reads[2].gets["a/y"] = answer{} }},
		{isolated, "unreadable passes for deleted", func(h *history) {
			tell(h, event{change: kubestow.Deleted, key: "a/y", old: h.server[4]["a/y"]})
		}},
		{isolated, "a list skips the unreadable", func(h *history) {
			h.reads[2].lists = map[string]listing{"a": {objects: world{"a/x": x(h, 5)}}}
		}},
		{isolated, "another namespace's fault spreads", func(h *history) {
			h.disturbed = map[string]bool{"b": true}
			h.reads[0].gets["a/x"] = answer{err: failure{cause: health.Forbidden}}
		}},
		{honest, "a read times out", func(h *history) { h.reads[0].err = failure{text: "context deadline exceeded"} }},
		{honest, "an outage stops reads", func(h *history) {
			h.reads[1].mustServe, h.reads[1].err = true, failure{cause: health.Unreachable}
		}},
		{honest, "status hides an outage", func(h *history) {
			r := &h.reads[1]
			r.status.Sources, r.outageSince, r.at = make([]health.Source, 1), time.Unix(0, 0), time.Unix(60, 0)
		}},
		{fresh, "a read misses a write", func(h *history) { h.reads[1].floors = map[string]int{"a/x": 3} }},
		{tidy, "a watch stays open", func(h *history) { h.leftovers.watches = 1 }},
	} {
		t.Run(string(test.guarantee)+"/"+test.name, func(t *testing.T) {
			h := soundHistory()
			test.damage(h)
			violations := check(h)
			if !slices.ContainsFunc(violations, func(v violation) bool { return v.guarantee == test.guarantee }) {
				t.Errorf("it is not rejected as breaking %s: %v", test.guarantee, violations)
			}
		})
	}
}

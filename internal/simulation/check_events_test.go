package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
)

// A trail is what a subscriber has been told of one key.
type trail struct {
	held    object
	moment  int // The earliest that explains the events so far.
	resyncs int
}

func (c *checker) checkSubscriber(s *subscriber) {
	trails := map[string]*trail{}
	for i, e := range s.events {
		if trails[e.key] == nil {
			trails[e.key] = new(trail)
		}
		name := fmt.Sprintf("%s, event %d (%s %s)", s.name, i, e.change, e.key)
		c.checkContent(name, e)
		c.checkStep(name, s, trails[e.key], e)
		c.checkMoment(name, trails[e.key], e)
		trails[e.key].held = e.new
	}
	if last := &c.reads[len(c.reads)-1]; s.stayed {
		if key := c.disagreement(s.events, last); key != "" {
			c.fail(ordered, "%s does not end on the table's state of %s, %v", s.name, key, last.gets[key])
		}
	}
	// The first subscriber is there throughout, and keeps up. What a handler hears when a
	// namespace returns depends on when it joined.
	if first := c.subscribers[0]; (!c.adapter || !c.varies) && !s.coalesced && !first.coalesced && !containsRun(first.changes(), s.changes()) {
		c.fail(bounded, "%s did not get every event, though nothing was merged", s.name)
	}
}

func (c *checker) checkContent(name string, e event) {
	had := func(o object, anyVersion bool) bool {
		return !o.exists() || c.firstMoment(0, func(w world) bool {
			if anyVersion {
				o.version = w[e.key].version
			}
			return w[e.key] == o
		}) >= 0
	}
	// A delete that the server reports has the version of the delete.
	if !had(e.new, false) || !had(e.old, e.change == kubestow.Deleted && !e.inferred) {
		c.fail(exact, "%s has a state that the server never had: %v to %v", name, e.old, e.new)
	}
}

// checkStep holds an event against the one before it.
func (c *checker) checkStep(name string, s *subscriber, t *trail, e event) {
	switch {
	case c.adapter && c.sharded && e.change == kubestow.Added && e.initial && e.new == t.held: // Its shard is back.
	case t.held.exists() == (e.change == kubestow.Added):
		c.fail(ordered, "%s follows the state %v", name, t.held)
	case e.old.exists() && e.new.exists() && e.old != t.held:
		c.fail(ordered, "%s starts from %v, and not from %v", name, e.old, t.held)
	case e.old.exists() && (e.old.uid != t.held.uid || e.new.exists() && e.new.uid != e.old.uid):
		c.fail(identity, "%s spans two objects: %v, then %v to %v", name, t.held, e.old, e.new)
	case e.change == kubestow.Updated && e.old == e.new && !s.coalesced && (!c.adapter || !c.varies):
		c.fail(quiet, "%s changes nothing", name)
	case e.change == kubestow.Resynced:
		if t.resyncs++; s.resync == 0 || time.Duration(t.resyncs)*s.resync > e.at.Sub(s.joined) {
			c.fail(quiet, "%s is resync %d in %s, at a period of %s", name, t.resyncs, e.at.Sub(s.joined), s.resync)
		}
	}
}

// checkMoment holds an event against the server's timeline.
func (c *checker) checkMoment(name string, t *trail, e event) {
	switch e.change {
	case kubestow.Added, kubestow.Updated:
		moment := c.firstMoment(t.moment, func(w world) bool { return w[e.key] == e.new })
		if moment < 0 {
			if c.hadSince(0, e.key, e.new) {
				c.fail(ordered, "%s goes back to %v", name, e.new)
			}
			return
		}
		t.moment = moment
		if e.table.exists() && !c.hadSince(moment, e.key, e.table) {
			c.fail(atomic, "%s came while the table still had %v", name, e.table)
		}
	case kubestow.Deleted:
		if moment := c.firstMoment(t.moment, func(w world) bool { return w[e.key].uid != e.old.uid }); moment >= 0 {
			t.moment = moment
		} else if c.firstMoment(t.moment, func(w world) bool { return w[e.key].unreadable }) >= 0 {
			c.fail(isolated, "%s takes an unreadable object for a deleted one", name)
		} else {
			c.fail(quiet, "%s is of an object that stayed", name)
		}
	}
}

// disagreement returns a key on which events do not add up to a read, or "". A handler
// hears nothing of a namespace that is not served.
func (c *checker) disagreement(events []event, r *read) string {
	told := world{}
	for _, e := range events {
		told[e.key] = e.new
	}
	for key, got := range r.gets {
		isWithheld := got.err.cause == health.Unreadable || c.uninstalled && got.err.cause == health.KindNotServed // Its last state stays.
		if !isWithheld && (got.isServed() || !c.adapter) && told[key] != got.object {
			return key
		}
	}
	return ""
}

// changes returns the events that every subscriber gets alike.
func (s *subscriber) changes() []event {
	var changes []event
	for _, e := range s.events {
		if !e.initial && e.change != kubestow.Resynced {
			e.table, e.at = object{}, time.Time{}
			changes = append(changes, e)
		}
	}
	return changes
}

func containsRun(all, run []event) bool {
	for ; len(all) >= len(run); all = all[1:] {
		if slices.Equal(all[:len(run)], run) {
			return true
		}
	}
	return false
}

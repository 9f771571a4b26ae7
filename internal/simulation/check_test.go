package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubestow/kubestow/health"
)

// A guarantee is the name of a promise, as in the documentation.
type guarantee string

const (
	exact     guarantee = "Exact"
	converges guarantee = "Converges"
	atomic    guarantee = "Atomic"
	ordered   guarantee = "Ordered"
	complete  guarantee = "Complete"
	quiet     guarantee = "Quiet"
	identity  guarantee = "Identity"
	bounded   guarantee = "Bounded"
	isolated  guarantee = "Isolated"
	honest    guarantee = "Honest"
	fresh     guarantee = "Fresh"
	tidy      guarantee = "Tidy"
)

const (
	// noticeTime is how long status may take to show an outage: one back-off.
	noticeTime = 11 * time.Second
	// shortestWatch is how long an undisturbed watch lasts at least.
	shortestWatch = 90 * time.Second
)

type violation struct {
	guarantee guarantee
	detail    string
}

type checker struct {
	*history
	violations []violation
}

// check returns each way in which a history breaks a guarantee.
func check(h *history) []violation {
	c := &checker{history: h}
	for i := range h.reads {
		c.checkRead(fmt.Sprintf("read %d at moment %d", i, h.reads[i].moment), &h.reads[i])
	}
	for _, s := range h.subscribers {
		c.checkSubscriber(s)
		c.checkHeard(s)
	}
	if i := h.idle; i.lists > i.probes || i.probes > i.sources || !i.shortened && i.watches > i.sources*int(i.period/shortestWatch+1) {
		c.fail(quiet, "an idle cache made requests: %+v", i)
	}
	if h.leftovers != (leftovers{}) {
		c.fail(tidy, "left over: %+v", h.leftovers)
	}
	return c.violations
}

func (c *checker) fail(g guarantee, format string, args ...any) {
	c.violations = append(c.violations, violation{g, fmt.Sprintf(format, args...)})
}

// firstMoment returns the first moment, not before from, that fits. It is -1 if none does.
func (c *checker) firstMoment(from int, fits func(world) bool) int {
	if i := slices.IndexFunc(c.server[from:], fits); i >= 0 {
		return from + i
	}
	return -1
}

func (c *checker) hadSince(moment int, key string, o object) bool {
	return c.firstMoment(moment, func(w world) bool { return w[key] == o }) >= 0
}

func (c *checker) checkRead(name string, r *read) {
	c.checkStatus(name, r)
	if r.err != (failure{}) {
		c.checkFailure(name, r.err)
		if r.settled {
			c.fail(converges, "%s fails after the faults: %s", name, r.err.text)
		} else if r.mustServe && !c.isUninstalled(r.err) {
			c.fail(honest, "%s fails though the mirror had synced: %s", name, r.err.text)
		}
		return
	}
	if !maps.Equal(r.gets, r.getsAtExit) {
		c.fail(atomic, "%s changed from %v to %v", name, r.gets, r.getsAtExit)
	}
	for key, got := range r.gets {
		c.checkGet(name+", "+key, r, key, got)
	}
	for namespace, got := range r.lists {
		c.checkList(name+", list of "+namespace, r, namespace, got)
	}
	for _, scope := range c.scopes {
		c.checkScope(name, r, scope)
	}
	for _, s := range c.subscribers {
		count, keepsUp := r.delivered[s.name]
		if !keepsUp {
			continue
		}
		if key := c.disagreement(s.events[:count], r); key != "" && r.blocked {
			c.fail(bounded, "%s: %s is behind on %s while another subscriber is blocked", name, s.name, key)
		} else if key != "" {
			c.fail(complete, "%s: %s was not told that %s is %v", name, s.name, key, r.gets[key])
		}
	}
}

// isUninstalled reports whether a failure may be that of a kind that has been removed.
// Its objects are then neither served nor reported as deleted. Of several namespaces, one
// that never synced may give the cause.
func (c *checker) isUninstalled(err failure) bool {
	return c.uninstalled && (err.cause == health.KindNotServed || len(c.scopes) > 1)
}

func (c *checker) checkFailure(name string, err failure) {
	if err.cause == "" || err.notFound {
		c.fail(honest, "%s does not give its cause: %+v", name, err)
	}
}

// shows reports whether an answer is the right one for an object.
func (a answer) shows(o object) bool {
	if o.unreadable {
		return a.err.cause == health.Unreadable
	}
	return a == answer{object: o}
}

// isServed reports whether an answer is about the object, and not its namespace.
func (a answer) isServed() bool { return a.err == failure{} || a.err.cause == health.Unreadable }

func (c *checker) checkGet(name string, r *read, key string, got answer) {
	namespace := namespaceOf(key)
	if got.err != (failure{}) {
		c.checkFailure(name, got.err)
	}
	if r.held[namespace] == (got.err.cause == health.NotHeld) {
		c.fail(isolated, "%s is %v, and held is %t", name, got, r.held[namespace])
	}
	if !r.held[namespace] {
		return
	}
	if !got.isServed() && !c.disturbed[""] && !c.disturbed[namespace] {
		c.fail(isolated, "%s fails for a fault elsewhere: %s", name, got.err.text)
	}
	if got.exists() && !c.hadSince(0, key, got.object) {
		c.fail(exact, "%s is %v, which the server never had", name, got)
	}
	if want := c.server[r.moment][key]; r.settled && !got.shows(want) {
		c.fail(converges, "%s is %v, and the server has %v", name, got, want)
	}
	floor, promised := r.floors[key]
	if promised && got.isServed() && c.firstMoment(floor, func(w world) bool { return got.shows(w[key]) }) < 0 {
		c.fail(fresh, "%s is %v, which is from before moment %d", name, got, floor)
	}
}

func (c *checker) checkList(name string, r *read, namespace string, got listing) {
	want, mustFail := world{}, false
	for key, a := range r.gets {
		if namespace == "" && r.held[namespaceOf(key)] || namespace == namespaceOf(key) {
			mustFail = mustFail || a.err != failure{}
			if a.exists() {
				want[key] = a.object
			}
		}
	}
	switch failed := (got.err != failure{}); {
	case failed != mustFail:
		c.fail(isolated, "%s has the error %q, and its objects are %v", name, got.err.text, r.gets)
	case failed:
		c.checkFailure(name, got.err)
	case !maps.Equal(got.objects, want):
		c.fail(exact, "%s is %v, and gets give %v", name, got.objects, want)
	}
}

// checkScope looks for one moment that explains all that a source holds.
func (c *checker) checkScope(name string, r *read, keys []string) {
	explains := func(w world, strictly bool) bool {
		return !slices.ContainsFunc(keys, func(key string) bool {
			got := r.gets[key]
			aboutUnreadable := w[key].unreadable || got.err.cause == health.Unreadable
			return got.isServed() && !got.shows(w[key]) && (strictly || !aboutUnreadable)
		})
	}
	switch {
	case c.firstMoment(0, func(w world) bool { return explains(w, true) }) >= 0:
	case c.firstMoment(0, func(w world) bool { return explains(w, false) }) >= 0:
		c.fail(isolated, "%s is wrong about which of %v are unreadable: %v", name, keys, r.gets)
	default:
		c.fail(atomic, "%s shows %v as they never were together: %v", name, keys, r.gets)
	}
}

func (c *checker) checkStatus(name string, r *read) {
	status := &r.status
	if !r.outageSince.IsZero() && len(status.Sources) > 0 {
		if status.CurrentAsOf.After(r.outageSince) || status.State == health.Current && r.at.Sub(r.outageSince) > noticeTime {
			c.fail(honest, "%s: %s as of %s, in an outage since %s", name, status.State, status.CurrentAsOf, r.outageSince)
		}
	}
	if r.settled && !c.adapter && status.State != health.Current {
		c.fail(honest, "%s: still %s after the faults: %v", name, status.State, status.LastError)
	}
	for _, s := range status.Subscribers {
		if s.BacklogBytes > c.backlogLimit && (!s.Coalescing || s.Backlog > c.mostMerged()) {
			c.fail(bounded, "%s: the backlog has outgrown its limit: %+v", name, s)
		}
	}
}

// mostMerged returns the most changes that merging can leave: one for each object that
// lives, and one for each that has gone. A namespace that comes and goes adds more.
func (c *checker) mostMerged() int {
	keys := slices.Concat(c.scopes...)
	most := len(keys) + c.namespaceChanges*(2*len(keys)+1)
	for i, w := range c.server[1:] {
		for _, key := range keys {
			if before := c.server[i][key]; before.exists() && before.uid != w[key].uid {
				most++
			}
		}
	}
	return most
}

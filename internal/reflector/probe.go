package reflector

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/wire"
)

const (
	// probeWait is how long a probe may hold up the next watch.
	probeWait = 500 * time.Millisecond
	// nudges is how many small reads should reach each server behind a balancer.
	nudges = 4
)

// A probeAnswer is what a consistent read of one object has told.
type probeAnswer struct {
	version string
	empty   bool
	err     error
}

// ask makes that read, unless one is under way. If it is slow, it goes on beside the
// watch, and its version is passed to late in another goroutine.
func (r *Reflector) ask(ctx context.Context, late func(version string)) (_ probeAnswer, answered bool) {
	if r.asking.Swap(true) {
		return probeAnswer{}, false
	}
	answers, left := make(chan probeAnswer), make(chan struct{})
	defer close(left)
	r.probes.Go(func() {
		objects := 0
		page, err := r.FirstPage(ctx, 1, func(*wire.Object) { objects++ })
		if err == nil {
			r.ignoresLimit.Store(objects > 1)
		}
		r.asking.Store(false)
		select {
		case answers <- probeAnswer{page.ResourceVersion, objects == 0 && page.Continue == "", err}:
		case <-left:
			if err == nil {
				late(page.ResourceVersion)
			}
		}
	})
	select {
	case answer := <-answers:
		return answer, true
	case <-time.After(probeWait):
		return probeAnswer{}, false
	}
}

// probe checks that the server has not gone back in time since the watch ended. With
// catchUp set, a short watch or else a list must then reach the server's version. It
// reports whether that is still to be done.
func (r *Reflector) probe(ctx context.Context, catchUp bool) (next state, behind bool) {
	ours, h := r.version(), &r.history
	if ours == "" {
		return r.relist(health.RelistExpired), true
	}
	// Where that read would be a full list, or would prove nothing, only the watch is checked.
	if r.config.Untimed || (r.ignoresLimit.Load() || h.replays) && !h.outage {
		return watching, false
	}
	oldest := h.oldest(ours)
	compare := func(theirs string) {
		if IsBefore(theirs, oldest) {
			r.Relist(health.RelistRewound)
		} else if catchUp && theirs != ours && theirs != "" {
			r.RequestBookmark(theirs)
		}
	}
	start := time.Now()
	answer, answered := r.ask(ctx, compare)
	switch {
	case !answered:
		return watching, catchUp
	case answer.err != nil:
		return r.afterFailedProbe(ctx, answer.err), true
	}
	switch compare(answer.version); {
	case IsBefore(answer.version, oldest):
		return watching, true
	case h.empty && answer.empty:
		h.outage = false // Whatever its history, the server holds what the Sink does.
		r.monitor.ConfirmedAt(start)
	case answer.version == ours && !h.outage:
		r.monitor.ConfirmedAt(start)
	}
	return watching, catchUp && answer.version != ours && answer.version != ""
}

func (r *Reflector) afterFailedProbe(ctx context.Context, err error) state {
	r.history.broke = true
	switch r.fail(ctx, "list", err, &r.watchBackoff) {
	case health.Throttled:
		return probing
	case health.KindNotServed, health.Rejected:
		return r.relist(health.RelistOutage)
	case health.Unreachable:
		r.history.outage = true
		return probing
	default:
		r.history.outage = true
		return watching // A watch may work where a list does not.
	}
}

// afterSilence follows a watch that sent nothing for its full time, or for longer than
// bookmarks allow. Either the server has none to send, or it is behind our version, or
// its cache or a proxy is stuck.
func (r *Reflector) afterSilence(ctx context.Context, w *openWatch, stalled bool) state {
	r.progress.distrust()
	r.pace.regular, r.pace.overlaps = false, true
	if stalled {
		r.pace.stalls++
		// Where bookmarks have stopped, the server may have been away all this time.
		r.history.broke, r.history.outage = true, r.history.outage || w.regular && w.heard
		if time.Since(w.opened) > w.timeout && !r.pace.ignoresTimeouts() {
			r.fail(ctx, "watch", errWatchStalled, &r.watchBackoff)
		}
	}
	if !stalled && !r.pace.hasBookmarks && time.Since(r.listedAt) < r.pace.blindPeriod() && r.version() != "" {
		r.confirmed()
		return watching
	}
	next, behind := r.probe(ctx, true)
	if !behind && !stalled {
		r.confirmed()
	}
	return next
}

// nudge has the server that will get the next watch catch up with etcd. A consistent read
// does that for the server that it reaches, which behind a balancer may be another.
func (r *Reflector) nudge(ctx context.Context, target string) {
	if !r.needsNudge || r.ignoresLimit.Load() || r.config.Opaque {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	request := shortWatchOptions(metav1.ListOptions{FieldSelector: "metadata.name=."}) // No object has that name.
	request.SendInitialEvents, request.ResourceVersion = new(true), target
	request.ResourceVersionMatch = metav1.ResourceVersionMatchNotOlderThan
	if w, err := r.open(ctx, request, false); err == nil {
		_, _ = w.next() // Whatever it is, it comes once that server has caught up.
		w.close()
	}
	for range nudges {
		if _, err := r.ServerVersion(ctx); err != nil {
			return
		}
	}
}

// ServerVersion returns the server's present version, by a consistent read of at
// most one object.
func (r *Reflector) ServerVersion(ctx context.Context) (string, error) {
	page, err := r.FirstPage(ctx, 1, func(*wire.Object) {})
	return page.ResourceVersion, err
}

// FirstPage lists at most limit objects, unless the server ignores limits.
func (r *Reflector) FirstPage(ctx context.Context, limit int64, each func(*wire.Object)) (metav1.ListMeta, error) {
	ctx, silence := withSilence(ctx, errListStalled)
	defer silence.close()
	timeout := max(listStall, time.Duration(r.listTimeout.Load()))
	if r.config.Opaque {
		timeout = maxListTimeout
	}
	request := selectorsOf(new(r.options())).options()
	request.Limit = limit
	silence.allow(timeout)
	page, err := r.config.ListerWatcher.List(ctx, request, func(object *wire.Object) error {
		silence.pause()
		defer silence.allow(timeout)
		each(object)
		return nil
	})
	if err = explain(ctx, err); errors.Is(err, errListStalled) {
		r.listTimeout.Store(int64(min(2*timeout, maxListTimeout)))
	}
	return page, err
}

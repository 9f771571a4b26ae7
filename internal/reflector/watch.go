package reflector

import (
	"context"
	"errors"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/failure"
	"github.com/kubestow/kubestow/internal/wire"
)

const (
	// A watch that lasts healthyWatch resets the back-off.
	healthyWatch = 5 * time.Second
	// A watch that breaks after idleCut of silence is no failure. Proxies do that.
	idleCut = time.Second
	// While watches are refused, a list every pollPeriod keeps the sink near.
	pollPeriod = 30 * time.Second
)

var (
	errEndsAtOnce  = &wire.ResponseError{Err: errors.New("each watch ends as soon as it opens")}
	errInterrupted = errors.New("the watch was interrupted")
)

func (r *Reflector) watch(ctx context.Context) state {
	options := r.options()
	if options.LabelSelector != r.selectors.label || options.FieldSelector != r.selectors.field {
		return r.relist(health.RelistSelector)
	}
	// The shard selector only ever narrows, which needs no list.
	if options.ShardSelector != r.selectors.shard {
		r.selectors.shard, r.history.witness = options.ShardSelector, witness{}
	}
	target, cause := r.progress.requests()
	if cause != "" {
		return r.relist(cause)
	}
	request := watchOptions(options, r.pace.timeout(options.AllowWatchBookmarks))
	if target != "" {
		request = shortWatchOptions(options)
		r.nudge(ctx, target)
	}
	var overlap overlap
	if request.ResourceVersion = r.version(); !r.config.Opaque {
		overlap = r.history.overlap(request.ResourceVersion, r.pace.overlaps && request.AllowWatchBookmarks)
	}
	if r.history.outage && !overlap.checking {
		return r.relist(health.RelistOutage)
	}
	if overlap.from != "" {
		request.ResourceVersion = overlap.from
	}
	asked := time.Now()
	w, err := r.open(ctx, request, r.pace.regular)
	if err != nil {
		return r.afterRefusal(ctx, err, overlap.from)
	}
	if r.pace.wasHeld(time.Since(asked)) && !overlap.checking {
		r.checkBeside(ctx)
	}
	w.target, w.overlap = target, overlap
	return r.follow(ctx, w)
}

// follow applies a watch's events until it ends, and decides what comes next.
func (r *Reflector) follow(ctx context.Context, w *openWatch) state {
	r.progress.setWatch(w.silence.cancel, w.target)
	// A watch can still fail in its first event, so it proves itself by lasting.
	proven := time.AfterFunc(time.Second, r.monitor.Recovered)
	err := r.applyEvents(w)
	proven.Stop()
	r.progress.setWatch(nil, "")
	w.close()

	lasted, stalled := time.Since(w.opened), errors.Is(err, errWatchStalled)
	timedOut := errors.Is(err, io.EOF) && lasted >= w.timeout-time.Second
	if w.changed || timedOut || lasted >= healthyWatch {
		r.watchBackoff.Reset()
		r.badWatches = 0
	}
	if timedOut {
		r.pace.endsOnTime = true
		r.pace.outlasted(time.Since(w.heardAt))
	}
	switch {
	case errors.Is(err, errInterrupted):
		return watching
	case errors.Is(err, errOtherHistory) || w.overlap.checking && (timedOut || stalled):
		r.history.checksFail = true
		return r.relistSoon(ctx, health.RelistRewound)
	case (timedOut || stalled) && r.givesUpOnTarget(w):
		return r.relist(health.RelistFreshness)
	case timedOut && w.heard && r.version() != "":
		return watching
	case timedOut || stalled:
		return r.afterSilence(ctx, w, stalled)
	case isStatus(err) && !w.heard && lasted < witnessTimeout:
		return r.afterRefusal(ctx, err, w.overlap.from)
	case isStatus(err):
		return r.afterRefusal(ctx, err, "")
	}
	return r.afterBreak(ctx, w, err)
}

// givesUpOnTarget reports whether a short watch has shown that no watch will
// reach its target. One that is working through a backlog gets a few more tries.
func (r *Reflector) givesUpOnTarget(w *openWatch) bool {
	const maxMisses = 3
	if w.target == "" || r.Progress().Has(w.target) {
		r.missedTargets = 0
		return false
	}
	r.missedTargets++
	return !w.changed || r.missedTargets >= maxMisses
}

func (r *Reflector) applyEvents(w *openWatch) error {
	// Without a version to start from, a watch begins with the present objects,
	// in no order.
	ordered := !r.config.Opaque && IsComparable(r.version())
	for {
		event, err := w.next()
		if err != nil {
			return err
		}
		now := time.Now()
		r.pace.outlasted(now.Sub(w.heardAt))
		w.heardAt = now
		if w.overlap.from != "" {
			admitted, err := r.history.admit(&w.overlap, event)
			if err != nil {
				return err
			}
			if !admitted {
				if w.overlap.checked {
					r.progress.trust()
				}
				continue
			}
		}
		version, ours := string(event.Version), r.version()
		isOld := ordered && IsBefore(version, ours)
		if event.Type == watch.Bookmark {
			if isOld {
				continue // From a server that lags.
			}
			r.pace.hasBookmarks = true
			r.pace.regular = r.pace.regular || now.Sub(w.opened) < w.timeout-healthyWatch
		} else {
			// An old version is no proof of a restore. Aggregated servers send them.
			r.history.replays = r.history.replays || isOld
			w.changed = w.changed || !ordered || IsBefore(ours, version)
			r.announce(version)
		}
		w.heard, r.history.broke = true, false
		if ordered {
			r.history.applied(event)
		}
		result := r.config.Sink.Apply(event)
		if isOld {
			version = ours
		}
		r.progress.advance(version, ordered && event.Type != watch.Bookmark && r.history.mayBeCut(version))
		r.Relist(result.Relist)
		r.confirmed()
	}
}

func (r *Reflector) broke() {
	r.progress.distrust()
	r.history.broke = true
}

// afterBreak handles a watch that ended early, without a word from the server.
func (r *Reflector) afterBreak(ctx context.Context, w *openWatch, err error) state {
	r.broke()
	garbled := failure.CauseOf(err) == health.BadResponse && !errors.Is(err, wire.ErrTruncated)
	switch idle := time.Since(w.heardAt); {
	case idle >= idleCut && !garbled:
		r.monitor.Log.V(1).Info("The watch was cut", "idle", idle)
		r.pace.cut(idle)
		r.watchBackoff.Reset()
		return probing
	case errors.Is(err, io.EOF) && r.watchBackoff.IsLong() && !w.heard:
		r.fail(ctx, "watch", errEndsAtOnce, &r.watchBackoff)
		return r.orPoll(ctx)
	case errors.Is(err, io.EOF):
		r.watchBackoff.Wait(ctx, nil)
		return probing
	}
	r.fail(ctx, "watch", brokenOff(err), &r.watchBackoff)
	if r.badWatches++; r.badWatches >= 2 && garbled {
		return r.relist(health.RelistNoWatch) // Resuming would meet the same event again.
	}
	return r.orPoll(ctx)
}

// afterRefusal handles a watch that did not open, or that ended in an error event. If it
// overlapped from a version, the server may have refused only to start so early.
func (r *Reflector) afterRefusal(ctx context.Context, err error, overlapFrom string) state {
	r.progress.distrust()
	if overlapFrom != "" && (isExpired(err) || failure.CauseOf(err) == health.Rejected) && !r.Progress().Partial {
		r.history.tooOld, r.history.checksFail = overlapFrom, false
		return watching
	}
	if isExpired(err) || isTooLarge(err) {
		r.monitor.Log.V(1).Info("The watch cannot resume", "resourceVersion", r.version(), "reason", err.Error())
		if isExpired(err) {
			return r.relistSoon(ctx, health.RelistExpired)
		}
		return r.relistSoon(ctx, health.RelistRewound)
	}
	r.broke()
	switch r.fail(ctx, "watch", err, &r.watchBackoff) {
	case health.Throttled:
		return probing
	case health.Unreachable:
		r.history.outage = true
	case health.KindNotServed:
		return r.relist(health.RelistOutage)
	}
	return r.orPoll(ctx)
}

// orPoll resumes after a failed watch, or lists if watches keep failing.
func (r *Reflector) orPoll(ctx context.Context) state {
	untilPoll := pollPeriod - time.Since(r.listedAt)
	// Without a version, as from the metrics API, there is nothing to resume.
	if !r.watchBackoff.IsLong() || untilPoll > 0 && r.version() != "" {
		return probing
	}
	failure.Sleep(ctx, untilPoll)
	return r.relist(health.RelistNoWatch)
}

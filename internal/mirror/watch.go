package mirror

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/wire"
)

const (
	// The server is asked to end each watch after 90 to 120 s. One that is still
	// open watchGrace later is mute.
	minWatchSeconds, watchSecondsSpread = 90, 30
	watchGrace                          = 15 * time.Second
	// The server sends a bookmark 2 s before a watch ends, so a watch this short
	// tells its version within a second.
	hurriedSeconds = 3
	hurriedGrace   = 2 * time.Second
	// A watch that lasts healthyWatch resets the back-off.
	healthyWatch = 5 * time.Second
	// While watches are refused, a list every pollPeriod keeps the sink near.
	pollPeriod = 30 * time.Second
)

var (
	errMute        = &timeoutError{"the watch stayed open but silent past its time-out"}
	errEndsAtOnce  = &wire.ResponseError{Err: errors.New("each watch ends as soon as it opens")}
	errRewound     = errors.New("the watch went back in time")
	errInterrupted = errors.New("the watch was interrupted")
)

type openWatch struct {
	stream   wire.Stream
	ctx      context.Context // It is the request's, and says why it ended.
	deadline *deadline
	opened   time.Time
	timeout  time.Duration
	// target is the version that a hurried watch was opened to reach.
	target string

	heard, changed bool // Whether it has sent anything, and an object.
}

func (w *openWatch) next() (*wire.Event, error) {
	event, err := w.stream.Next()
	return event, explain(w.ctx, err)
}

func (w *openWatch) close() {
	w.deadline.close()
	w.stream.Close()
}

func watchOptions(options metav1.ListOptions) metav1.ListOptions {
	request := selectorsOf(&options).options()
	request.Watch, request.AllowWatchBookmarks = true, options.AllowWatchBookmarks
	request.TimeoutSeconds = options.TimeoutSeconds
	if options.TimeoutSeconds == nil || *options.TimeoutSeconds <= 0 {
		request.TimeoutSeconds = new(minWatchSeconds + rand.Int64N(watchSecondsSpread+1))
	}
	return request
}

func (m *Mirror) open(ctx context.Context, request metav1.ListOptions) (*openWatch, error) {
	w := &openWatch{opened: time.Now(), timeout: time.Duration(*request.TimeoutSeconds) * time.Second}
	// A busy server may queue a request for watchGrace before its time-out starts.
	w.ctx, w.deadline = withDeadline(ctx, w.timeout+watchGrace, errMute)
	if m.config.Untimed {
		w.deadline.timer.Stop()
	}
	var err error
	if w.stream, err = m.config.Remote.Watch(w.ctx, request); err != nil {
		err = explain(w.ctx, err)
		w.deadline.close()
		return nil, err
	}
	if *request.TimeoutSeconds <= hurriedSeconds && !m.config.Untimed {
		w.deadline.extend(w.timeout + hurriedGrace)
	}
	return w, nil
}

func (m *Mirror) watch(ctx context.Context) state {
	options := m.options()
	// Whoever widens the shard selector asks for a list, and narrowing it needs none.
	if options.LabelSelector != m.selectors.label || options.FieldSelector != m.selectors.field {
		return m.relist(health.RelistSelector)
	}
	target, cause := m.progress.takeRequests()
	if cause != "" {
		return m.relist(cause)
	}
	request := watchOptions(options)
	request.ResourceVersion = m.Version()
	if target != "" {
		request.TimeoutSeconds, request.AllowWatchBookmarks = new(int64(hurriedSeconds)), true
	}
	w, err := m.open(ctx, request)
	if err != nil {
		return m.afterRefusal(ctx, err)
	}
	w.target = target
	return m.follow(ctx, w)
}

// follow applies a watch's events until it ends, and decides what comes next.
func (m *Mirror) follow(ctx context.Context, w *openWatch) state {
	m.progress.watchOpened(w.deadline.cancel, w.target)
	// A watch can still fail in its first event, so it proves itself by lasting.
	proven := time.AfterFunc(time.Second, m.recovered)
	err := m.applyEvents(w)
	proven.Stop()
	m.progress.watchClosed()
	w.close()

	lasted := time.Since(w.opened)
	timedOut := errors.Is(err, io.EOF) && lasted >= w.timeout-time.Second
	if w.changed || timedOut || lasted >= healthyWatch {
		m.watchBackoff.Reset()
		m.badWatches = 0
	}
	switch {
	case errors.Is(err, errInterrupted):
		return watching
	case (timedOut || errors.Is(err, errMute)) && m.givesUpOnTarget(w):
		return m.relist(health.RelistFreshness)
	case timedOut && w.heard && m.Version() != "":
		return watching
	}
	m.progress.distrust()
	switch {
	case errors.Is(err, errRewound):
		m.watchBackoff.Wait(ctx, nil)
		return m.relist(health.RelistRewound)
	case timedOut:
		return m.afterSilence(ctx)
	case errors.Is(err, io.EOF) && m.watchBackoff.IsLong():
		m.fail(ctx, "watch", errEndsAtOnce, &m.watchBackoff)
		return m.orPoll(ctx)
	case errors.Is(err, io.EOF):
		m.watchBackoff.Wait(ctx, nil)
		return probing
	case errors.Is(err, errMute) || isStatus(err):
		return m.afterRefusal(ctx, err)
	}
	m.fail(ctx, "watch", brokenOff(err), &m.watchBackoff)
	if m.badWatches++; m.badWatches >= 2 && classify(err) == health.BadResponse && !errors.Is(err, wire.ErrTruncated) {
		return m.relist(health.RelistNoWatch) // Resuming would meet the same event again.
	}
	return m.orPoll(ctx)
}

// givesUpOnTarget reports whether a hurried watch has shown that no watch will
// reach its target. One that is working through a backlog gets a few more tries.
func (m *Mirror) givesUpOnTarget(w *openWatch) bool {
	const maxMisses = 3
	if w.target == "" || m.progress.reached(w.target) {
		m.missedTargets = 0
		return false
	}
	m.missedTargets++
	return !w.changed || m.missedTargets >= maxMisses
}

func (m *Mirror) applyEvents(w *openWatch) error {
	// Without a version to start from, a watch begins with the present objects,
	// in no order.
	ordered := !m.config.Unordered && isComparable(m.Version())
	for {
		event, err := w.next()
		if err != nil {
			return err
		}
		version := string(event.Version)
		if ordered && IsBefore(version, m.Version()) {
			if event.Type == watch.Bookmark {
				continue // From a server that lags.
			}
			return errRewound
		}
		w.heard = true
		if event.Type == watch.Bookmark {
			m.hasBookmarks = true
		} else {
			w.changed = true
		}
		m.config.Sink.Apply(event)
		m.progress.advance(version)
		m.confirmed()
	}
}

// afterRefusal handles a watch that did not open, or that ended in an error event.
func (m *Mirror) afterRefusal(ctx context.Context, err error) state {
	m.progress.distrust()
	if isExpired(err) || isTooLarge(err) {
		m.config.Log.V(1).Info("The watch cannot resume", "resourceVersion", m.Version(), "reason", err.Error())
		m.watchBackoff.WaitJittered(ctx)
		if isExpired(err) {
			return m.relist(health.RelistExpired)
		}
		return m.relist(health.RelistRewound)
	}
	switch m.fail(ctx, "watch", err, &m.watchBackoff) {
	case health.Throttled:
		return probing
	case health.Unreachable:
		m.watchBackoff.WaitJittered(ctx)
		return m.relist(health.RelistOutage)
	case health.KindNotServed:
		return m.relist(health.RelistOutage)
	default:
		return m.orPoll(ctx)
	}
}

// orPoll resumes after a failed watch, or lists if watches keep failing.
func (m *Mirror) orPoll(ctx context.Context) state {
	untilPoll := pollPeriod - time.Since(m.listedAt)
	// Without a version, as from the metrics API, there is nothing to resume.
	if !m.watchBackoff.IsLong() || untilPoll > 0 && m.Version() != "" {
		return probing
	}
	sleep(ctx, untilPoll)
	return m.relist(health.RelistNoWatch)
}

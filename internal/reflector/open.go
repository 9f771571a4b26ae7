package reflector

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/internal/failure"
	"github.com/kubestow/kubestow/internal/wire"
)

var errWatchStalled = failure.TimeoutError("the watch stayed open but silent past its time-out")

type openWatch struct {
	stream  wire.Stream
	ctx     context.Context // It is the request's, and says why it ended.
	silence *silence
	opened  time.Time
	timeout time.Duration
	// regular is set if it should bring a bookmark each minute, and untimed if it may be
	// silent for ever.
	regular, untimed bool
	// target is the version that a short watch was opened to reach.
	target  string
	overlap overlap

	heardAt        time.Time // When it was opened, or last sent anything.
	heard, changed bool      // Whether it has sent anything, and a new change.
}

// silenceLimit is how long the watch may be silent from now on.
func (w *openWatch) silenceLimit() time.Duration {
	untilEnd := time.Until(w.opened.Add(w.timeout))
	switch {
	case w.overlap.checking:
		return witnessTimeout
	case w.untimed:
		return 0
	case w.timeout <= shortWatch:
		return max(untilEnd, 0) + shortWatchGrace
	case w.regular && untilEnd > 0:
		return min(untilEnd+watchGrace, bookmarkSilence)
	case untilEnd > 0:
		return untilEnd + watchGrace
	default:
		return bookmarkSilence // The server ignores the time-out, and yet sends events.
	}
}

func (w *openWatch) next() (*wire.Event, error) { return w.nextWithin(w.silenceLimit()) }

func (w *openWatch) nextWithin(limit time.Duration) (*wire.Event, error) {
	w.silence.allow(limit)
	event, err := w.stream.Next()
	w.silence.pause()
	return event, explain(w.ctx, err)
}

func (w *openWatch) close() {
	w.silence.close()
	w.stream.Close()
}

// watchOptions prefers any time-out in options to the one given.
func watchOptions(options metav1.ListOptions, timeout time.Duration) metav1.ListOptions {
	request := selectorsOf(&options).options()
	request.Watch, request.AllowWatchBookmarks = true, options.AllowWatchBookmarks
	request.TimeoutSeconds = options.TimeoutSeconds
	if options.TimeoutSeconds == nil || *options.TimeoutSeconds <= 0 {
		request.TimeoutSeconds = new(int64(timeout / time.Second))
	}
	return request
}

func shortWatchOptions(options metav1.ListOptions) metav1.ListOptions {
	options.TimeoutSeconds, options.AllowWatchBookmarks = nil, true
	return watchOptions(options, shortWatch)
}

// open may be called from any goroutine for a short watch.
func (r *Reflector) open(ctx context.Context, request metav1.ListOptions, regular bool) (*openWatch, error) {
	w := &openWatch{
		timeout: time.Duration(*request.TimeoutSeconds) * time.Second,
		regular: regular && request.AllowWatchBookmarks, untimed: r.config.Untimed,
	}
	w.untimed = w.untimed || w.timeout > shortWatch && r.pace.ignoresTimeouts()
	w.ctx, w.silence = withSilence(ctx, errWatchStalled)
	if !r.config.Untimed {
		w.silence.allow(min(w.timeout+watchGrace, bookmarkSilence))
	}
	w.opened = time.Now()
	var err error
	if w.stream, err = r.config.ListerWatcher.Watch(w.ctx, request); err != nil {
		err = explain(w.ctx, err)
		w.silence.close()
		return nil, err
	}
	w.silence.pause()
	if w.heardAt = time.Now(); w.timeout <= shortWatch {
		w.opened = w.heardAt // Its time in the server's queue does not count.
	}
	return w, nil
}

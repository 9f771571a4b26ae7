package mirror

import (
	"context"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/wire"
)

// blindPeriod is how long silence is trusted from a server that sends no bookmarks.
const blindPeriod = 10 * time.Minute

// probeVersion checks, with the cheapest consistent read, that the server has not gone
// back in time since the watch broke off. It returns the server's version too.
func (m *Mirror) probeVersion(ctx context.Context) (next state, theirs string) {
	ours := m.Version()
	if ours == "" {
		return m.relist(health.RelistExpired), ""
	}
	if m.config.Untimed {
		return watching, ours
	}
	start := time.Now()
	theirs, err := m.serverVersion(ctx)
	switch {
	case err != nil:
		if m.fail(ctx, "list", err, &m.watchBackoff) == health.Throttled {
			return probing, ""
		}
		return m.relist(health.RelistOutage), ""
	case IsBefore(theirs, ours):
		return m.relist(health.RelistRewound), ""
	case theirs == ours:
		m.confirmedAt(start)
	}
	return watching, theirs
}

func (m *Mirror) probe(ctx context.Context) state {
	next, _ := m.probeVersion(ctx)
	return next
}

// afterSilence follows a watch that ran its full time and sent nothing. Either the
// server sends no bookmarks, or it is behind our version, or its cache is stuck.
func (m *Mirror) afterSilence(ctx context.Context) state {
	next, theirs := m.probeVersion(ctx)
	switch {
	case next != watching:
	case theirs == m.Version() || !m.hasBookmarks && time.Since(m.listedAt) < blindPeriod:
		m.confirmed()
	default:
		m.progress.hurry(theirs) // A short watch gets there, or a list follows.
	}
	return next
}

// serverVersion returns the server's present version, by a consistent read of at
// most one object.
func (m *Mirror) serverVersion(ctx context.Context) (string, error) {
	page, err := m.firstPage(ctx, m.options(), 1, func(*wire.Object) {})
	return page.ResourceVersion, err
}

// A sharedProbe lets readers ask for the server's version one request at a time.
type sharedProbe struct {
	turn  chan struct{}
	begun atomic.Uint64
	// The last answer, and the number of its request.
	number  uint64
	version string
	err     error
}

// presentVersion is serverVersion for readers. Each takes the answer of any request
// that began after it asked.
func (m *Mirror) presentVersion(ctx context.Context) (string, error) {
	p := &m.sharedProbe
	earlier := p.begun.Load()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if p.number > earlier {
		return p.version, p.err
	}
	number := p.begun.Add(1)
	version, err := m.serverVersion(ctx)
	if ctx.Err() == nil {
		p.number, p.version, p.err = number, version, err
	}
	return version, err
}

func (m *Mirror) firstPage(ctx context.Context, options metav1.ListOptions, limit int64, each func(*wire.Object)) (metav1.ListMeta, error) {
	ctx, deadline := withDeadline(ctx, listStall, errListStalled)
	defer deadline.close()
	request := selectorsOf(&options).options()
	request.Limit = limit
	page, err := m.config.Remote.List(ctx, request, func(object *wire.Object) error {
		each(object)
		return nil
	})
	return page, explain(ctx, err)
}

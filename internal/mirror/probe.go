package mirror

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/wire"
)

// probe checks, with the cheapest consistent read, that the server has not gone
// back in time since the watch broke off.
func (m *Mirror) probe(ctx context.Context) state {
	ours := m.Version()
	if ours == "" {
		return m.relist(health.RelistExpired)
	}
	if m.config.Untimed {
		return watching
	}
	start := time.Now()
	theirs, err := m.ServerVersion(ctx)
	switch {
	case err != nil:
		if m.fail(ctx, "list", err, &m.watchBackoff) == health.Throttled {
			return probing
		}
		return m.relist(health.RelistOutage)
	case IsBefore(theirs, ours):
		return m.relist(health.RelistRewound)
	case theirs == ours:
		m.confirmedAt(start)
	}
	return watching
}

// ServerVersion returns the server's present version, by a consistent read of at
// most one object.
func (m *Mirror) ServerVersion(ctx context.Context) (string, error) {
	page, err := m.firstPage(ctx, m.options(), 1, func(*wire.Object) {})
	return page.ResourceVersion, err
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

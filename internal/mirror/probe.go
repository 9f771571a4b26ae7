package mirror

import (
	"context"
	"time"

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
	ctx, deadline := withDeadline(ctx, listStall, errListStalled)
	defer deadline.close()
	options := m.options()
	request := selectorsOf(&options).options()
	request.Limit = 1
	page, err := m.config.Remote.List(ctx, request, func(*wire.Object) error { return nil })
	return page.ResourceVersion, explain(ctx, err)
}

package follow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubestow/kubestow/health"
)

const monitorPeriod = 250 * time.Millisecond

// monitor tells when each kind of trouble begins and ends, until ctx does.
func monitor(ctx context.Context, status func() health.Watch, tell func(string)) {
	outage := trouble{began: "%v; still trying", ended: "the watch is current again"}
	saving := trouble{began: "cannot save to --state-dir: %v; still trying", ended: "saving to --state-dir works again"}
	ticker := time.NewTicker(monitorPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		watch := status()
		if watch.State == health.Current {
			watch.LastError = nil
		}
		outage.update(watch.LastError, tell)
		saving.update(savedOf(watch).SaveErr, tell)
	}
}

// A trouble is told once for each cause, however long it lasts.
type trouble struct {
	began, ended string
	told         []health.Cause
}

func (t *trouble) update(err error, tell func(string)) {
	switch cause := health.CauseOf(err); {
	case err == nil && len(t.told) > 0:
		t.told = nil
		tell(t.ended)
	case err != nil && !slices.Contains(t.told, cause):
		t.told = append(t.told, cause)
		tell(fmt.Sprintf(t.began, err))
	}
}

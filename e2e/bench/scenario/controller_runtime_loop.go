package scenario

import (
	"context"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/e2e/bench/job"
)

// reconcile runs a controller, which gives OnAdd each pod that it reconciles. It
// counts as synced once it has reconciled them all, so the figures cover that too.
func (r *run) reconcile(ctx context.Context) error {
	var count atomic.Int64
	first, last := make(chan time.Time, 1), make(chan time.Time, 1)
	tally := func(metav1.Object) {
		switch int(count.Add(1)) {
		case 1:
			first <- time.Now()
		case r.target.Objects:
			last <- time.Now()
		}
	}

	start := r.subject
	r.subject = func(ctx context.Context, setup Setup) (*Cache, error) {
		cache, err := start(ctx, setup)
		if err == nil {
			r.figures[job.ReconcileTime] = (<-last).Sub(<-first).Seconds() / float64(r.target.Objects-1)
		}
		return cache, err
	}
	return r.sync(ctx, Setup{OnAdd: tally, OnUpdate: tally})
}

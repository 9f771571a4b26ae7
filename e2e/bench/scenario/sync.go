package scenario

import (
	"context"
	"runtime"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/e2e/bench/job"
	"github.com/kubestow/kubestow/internal/usage"
)

// syncAndCollect syncs, and then times garbage collections of the whole process.
func (r *run) syncAndCollect(ctx context.Context) error {
	if err := r.sync(ctx, Setup{}); err != nil {
		return err
	}
	const collections = 3
	before := usage.CPU()
	for range collections {
		runtime.GC()
	}
	r.figures[job.CollectionCPU] = (usage.CPU() - before).Seconds() / collections
	return nil
}

// relist changes 1% of the pods during a gap in the watch, and then collects
// garbage without pause until the cache has caught up, to find the heap's peak.
func (r *run) relist(ctx context.Context) error {
	var link link
	if err := r.sync(ctx, Setup{Config: link.wrap(r.config)}); err != nil {
		return err
	}
	resume, ok := link.interrupt()
	for ; !ok; resume, ok = link.interrupt() {
		time.Sleep(time.Millisecond) // The watch opens just after the sync.
	}
	last, err := r.change(max(1, r.target.Objects/100), 0)
	if err != nil {
		return err
	}
	hasArrived, err := r.expect(ctx, last)
	if err != nil {
		return err
	}
	resume()
	for done := false; !done; {
		if done, err = hasArrived(); err != nil {
			return err
		}
		r.figures[job.RelistPeak] = max(r.figures[job.RelistPeak], float64(r.meter.HeapInUse()))
	}
	return r.verifyObject(ctx, last)
}

func (r *run) change(count int, pause time.Duration) (last types.NamespacedName, err error) {
	return r.stage.Change(job.Change{Dataset: r.Dataset, Count: count, Pause: pause})
}

// expect returns a test of whether the cache has the server's present version of an object.
func (r *run) expect(ctx context.Context, key types.NamespacedName) (hasArrived func() (bool, error), err error) {
	var served metav1.PartialObjectMetadata
	if err := r.fetch(ctx, key, &served); err != nil {
		return nil, err
	}
	return func() (bool, error) {
		held, err := r.cache.Get(key)
		return err == nil && held.GetResourceVersion() == served.ResourceVersion, err
	}, nil
}

package scenario

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/e2e/bench/job"
)

// The least number of passes that make reads "repeated", and that are then timed.
const warmPasses, timedPasses = 5, 2

// firstRead gets each object once.
func (r *run) firstRead(ctx context.Context) error {
	if err := r.sync(ctx, Setup{}); err != nil {
		return err
	}
	return r.profiled(job.FirstGet, func() error {
		start := time.Now()
		err := r.getEach(r.target.Keys)
		r.figures[job.FirstGet] = time.Since(start).Seconds() / float64(len(r.target.Keys))
		return err
	})
}

// reads goes on from firstRead to be a program that reads all the time: first a
// few objects by label, then everything by List, and then everything by Get.
func (r *run) reads(ctx context.Context) error {
	if err := r.firstRead(ctx); err != nil {
		return err
	}
	selector := labels.SelectorFromSet(r.target.Label)
	if err := r.repeat(job.ListByLabel, 1, func() error { return r.list(selector, r.target.Labelled) }); err != nil {
		return err
	}
	if err := r.repeat(job.ListAll, 1, func() error { return r.list(labels.Everything(), r.target.Objects) }); err != nil {
		return err
	}
	if err := r.repeat(job.RepeatedGet, len(r.target.Keys), func() error { return r.getEach(r.target.Keys) }); err != nil {
		return err
	}
	return r.recordMemory(job.MemoryAfter)
}

// repeat warms up with a pass of some reads, and then records the mean time of one.
func (r *run) repeat(figure job.Figure, reads int, pass func() error) error {
	atLeast := func(least int) (seconds float64, err error) {
		start, passes := time.Now(), 0
		for ; err == nil && (passes < least || time.Since(start) < r.Patience); passes++ {
			err = pass()
		}
		return time.Since(start).Seconds() / float64(passes*reads), err
	}
	if _, err := atLeast(warmPasses); err != nil {
		return err
	}
	return r.profiled(figure, func() (err error) {
		r.figures[figure], err = atLeast(timedPasses)
		return err
	})
}

func (r *run) getEach(keys []types.NamespacedName) error {
	for _, key := range keys {
		if err := r.get(key); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) get(key types.NamespacedName) error {
	object, err := r.cache.Get(key)
	if err == nil && object.GetName() != key.Name {
		return fmt.Errorf("a Get of %s gave %s", key, object.GetName())
	}
	return err
}

func (r *run) list(selector labels.Selector, want int) error {
	got, err := r.cache.List(selector)
	if err == nil && got != want {
		return fmt.Errorf("a List of %q gave %d objects, not %d", selector, got, want)
	}
	return err
}

package controller_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
)

// remains points to the parts of an ended watch. The scheme stands for the inside
// of its cache, which could outlive the Cache itself.
type remains struct {
	cache  weak.Pointer[kubestow.Cache]
	mirror weak.Pointer[kubestow.Mirror[corev1.Pod]]
	scheme weak.Pointer[apiruntime.Scheme]
}

// watchAndEnd gives c a watch on a cache of its own, and ends it in one of three ways.
func (r *rig) watchAndEnd(c *controller.Controller[controller.Key], way int) remains {
	scheme := apiruntime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{})
	cache := r.newCache(kubestow.WithScheme(scheme))
	defer cache.Close()

	// The contexts that are not cancelled last as long as the test.
	mirrorCtx, watchCtx, end := r.Context(), r.Context(), cache.Close
	switch way % 3 {
	case 1:
		mirrorCtx, end = context.WithCancel(mirrorCtx)
	case 2:
		watchCtx, end = context.WithCancel(watchCtx)
	}
	pods := r.podsOf(mirrorCtx, cache)
	controller.Watch(watchCtx, c, pods, controller.Self)
	synctest.Wait()
	end()
	synctest.Wait()
	if got := c.Stats().Watches; got != 0 {
		r.Fatalf("%d watches remain after ending one in way %d", got, way%3)
	}
	return remains{weak.Make(cache), weak.Make(pods), weak.Make(scheme)}
}

func (r *rig) expectCollected(c *controller.Controller[controller.Key], watches int) {
	baseline := goleak.IgnoreCurrent()
	var ended []remains
	for i := range watches {
		ended = append(ended, r.watchAndEnd(c, i))
	}
	pass(time.Second)
	goleak.VerifyNone(r, baseline)

	// What waits in a pool or for a cleanup takes more than one collection.
	for range 4 {
		runtime.GC()
	}
	kept := 0
	for _, e := range ended {
		if e.cache.Value() != nil || e.mirror.Value() != nil || e.scheme.Value() != nil {
			kept++
		}
	}
	if kept > 0 {
		r.Errorf("%d of %d caches were not collected", kept, watches)
	}
	runtime.KeepAlive(c)
}

func TestEndedWatchesAreCollected(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("n/a"))
		c := r.controller(r.record)
		r.start(c.Run)
		r.expectCollected(c, 1000)
		if got := c.Stats().Succeeded; got != 1000 {
			r.Errorf("%d reconciles, want one for each watch", got)
		}
	})
}

func TestWatchesThatEndBeforeStartAreCollected(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("n/a"))
		c := r.controller(r.record)
		r.expectCollected(c, 9)
		c.Enqueue(key("n/b"))
		r.start(c.Run)
		r.expect("n/b")
	})
}

func TestStoppedControllersLeaveNothingOnTheCache(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("n/a"))
		cache := r.newCache()
		defer cache.Close()
		pods := r.podsOf(r.Context(), cache)
		pass(time.Second)
		baseline := goleak.IgnoreCurrent()

		for range 100 {
			c := r.controller(r.record, controller.WithWorkers(4))
			controller.Watch(r.Context(), c, pods, func(pod kubestow.Ref[corev1.Pod]) []controller.Key {
				_, _ = r.record(r.Context(), key("mapper/called"))
				return controller.Self(pod)
			})
			r.must(r.start(func(ctx context.Context) error {
				secrets, err := kubestow.Watch[corev1.Secret](ctx, cache)
				if err != nil {
					return err
				}
				controller.Watch(ctx, c, secrets, controller.Self)
				return c.Run(ctx)
			}).stop())
			r.expect("mapper/called", "n/a")
		}

		r.put(pod("n/a", onNode("x")))
		r.expect()
		if status := cache.Status(); len(status) != 1 || len(status[0].Subscribers) != 0 || r.server.Stats().OpenWatches != 1 {
			r.Errorf("the server has %d watches, and the cache %+v", r.server.Stats().OpenWatches, status)
		}
		// The cache's idle connections are its own.
		goleak.VerifyNone(r, baseline, goleak.IgnoreAnyFunction("net/http.(*conn).serve"),
			goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
	})
}

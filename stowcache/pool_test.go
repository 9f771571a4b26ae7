package stowcache_test

import (
	"runtime"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

// A cache has no Close, so a program whose set-up fails can only drop it.
func TestAPoolForgetsACacheThatIsDroppedBeforeItsStart(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		pool := kubestow.NewPool()
		func() {
			c := newCache(t, server, cache.Options{}, kubestow.WithPool(pool), kubestow.WithClusterName("east"))
			_, err := c.GetInformer(t.Context(), &corev1.Pod{})
			must(t, err)
			runtime.GC()
			equal(t, "watches", len(pool.Status()), 1)
			runtime.KeepAlive(c)
		}()
		for range 3 { // It takes a few to empty a sync.Pool.
			pass(time.Minute)
			runtime.GC()
		}
		equal(t, "watches", len(pool.Status()), 0)
	})
}

func TestAPoolShowsAClusterThatCannotBeReached(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		pool := kubestow.NewPool()
		c := newCache(t, server, cache.Options{}, kubestow.WithPool(pool), kubestow.WithClusterName("east"))
		heal := server.Unreachable()
		_, err := c.GetInformer(t.Context(), &corev1.Pod{})
		wantCause(t, err, health.Unreachable)
		watches := pool.Cluster("east").Status()
		equal(t, "watches", len(watches), 1)
		equal(t, "state", watches[0].State, health.Failing)
		wantCause(t, watches[0].LastError, health.Unreachable)

		heal()
		_, err = c.GetInformer(t.Context(), &corev1.Pod{})
		must(t, err)
		defer server.Unreachable()()
		_, err = c.GetInformer(t.Context(), &appsv1.Deployment{})
		wantCause(t, err, health.Unreachable)
		watches = pool.Status()
		equal(t, "watches once one is open", len(watches), 1)
		equal(t, "its state", watches[0].State, health.Syncing)
	})
}

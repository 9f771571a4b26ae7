package stowcache_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowcache"
	"github.com/kubestow/kubestow/stowtest"
)

func byName(object client.Object) []string { return []string{object.GetName()} }

func TestNothingRunsBeforeTheStart(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("shop", "web")))
		// This one never starts, and must leave no goroutine.
		listen(t, newCache(t, server, cache.Options{}), &corev1.Pod{})

		c := newCache(t, server, cache.Options{})
		informer, events := listen(t, c, &corev1.Pod{})
		registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{})
		must(t, err)
		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if c.WaitForCacheSync(impatient) || informer.HasSynced() || registration.HasSynced() {
			t.Error("synced before the start")
		}
		equal(t, "requests for pods", len(server.Requests(stowtest.Match{Resource: "pods"})), 0)

		start(t, c)
		if !c.WaitForCacheSync(t.Context()) || !toolscache.IsDone(informer.HasSyncedChecker()) || !registration.HasSynced() {
			t.Error("not synced after the start")
		}
		equal(t, "events", events.take(), []string{"add shop/web"})
	})
}

func TestRemovedHandlerHearsNoMore(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		c := startCache(t, server, cache.Options{})
		pods, kept := listen(t, c, &corev1.Pod{})
		secrets, _ := listen(t, c, &corev1.Secret{})
		var removed journal
		registration, err := pods.AddEventHandler(&removed)
		must(t, err)
		must(t, secrets.RemoveEventHandler(registration))
		must(t, server.Put(pod("shop", "first")))
		equal(t, "events after a removal from another informer", removed.take(), []string{"add shop/first"})

		must(t, pods.RemoveEventHandler(registration))
		must(t, pods.RemoveEventHandler(registration))
		must(t, server.Put(pod("shop", "second")))
		equal(t, "events of the removed handler", removed.take(), nil)
		equal(t, "events of the other", kept.take(), []string{"add shop/first", "add shop/second"})
		if pods.RemoveEventHandler(nil) == nil {
			t.Error("a nil registration was accepted")
		}
	})
}

func TestRemoveInformerClosesItsWatch(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		c := startCache(t, server, cache.Options{})
		informer, events := listen(t, c, &corev1.Pod{})
		must(t, c.RemoveInformer(t.Context(), &corev1.Pod{}))
		must(t, c.RemoveInformer(t.Context(), &corev1.Pod{}))
		synctest.Wait()
		must(t, server.Put(pod("shop", "web")))
		equal(t, "events", events.take(), nil)
		equal(t, "open watches", server.Stats().OpenWatches+len(status(t, c)), 0)
		if _, err := informer.AddEventHandler(events); err == nil || !informer.IsStopped() || informer.AddIndexers(nil) == nil {
			t.Error("the removed informer is still in use")
		}
		equal(t, "pods of a new informer", podKeys(t, c), []string{"shop/web"})
	})
}

func TestRemovingAStuckInformerEndsTheWaitForIt(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		server.Inject(stowtest.Match{Resource: "pods"}, stowtest.Status(403))
		c := newCache(t, server, cache.Options{})
		listen(t, c, &corev1.Pod{})
		start(t, c)
		began := time.Now()
		time.AfterFunc(time.Minute, func() { _ = c.RemoveInformer(t.Context(), &corev1.Pod{}) })
		equal(t, "synced", c.WaitForCacheSync(t.Context()), true)
		equal(t, "wait", time.Since(began), time.Minute)
	})
}

func TestMetadataSharesTheWatchOfWholeObjects(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		c := newCache(t, server, cache.Options{})
		must(t, c.IndexField(t.Context(), &corev1.Pod{}, "name", byName))
		_, whole := listen(t, c, &corev1.Pod{})
		_, metadata := listen(t, c, podMetadata())
		start(t, c)
		equal(t, "open watches", server.Stats().OpenWatches, 1)

		must(t, c.RemoveInformer(t.Context(), &corev1.Pod{}))
		must(t, server.Put(pod("shop", "web")))
		equal(t, "events of the removed informer", whole.take(), nil)
		equal(t, "events of metadata", metadata.take(), []string{"add shop/web"})
		must(t, c.IndexField(t.Context(), &corev1.Pod{}, "name", byName))
		equal(t, "pods", podKeys(t, c, client.MatchingFields{"name": "web"}), []string{"shop/web"})
		equal(t, "lists", len(server.Requests(stowtest.Match{Verb: "list"})), 1)
	})
}

func TestTransformSeesEachFormApart(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("shop", "web")))
		var seen journal
		c := startCache(t, server, cache.Options{DefaultTransform: func(object any) (any, error) {
			seen.add("%T", object)
			return object, nil
		}})
		for _, form := range []client.Object{&corev1.Pod{}, unstructuredPod(), podMetadata()} {
			must(t, c.Get(t.Context(), named("shop", "web"), form))
		}
		equal(t, "types", seen.take(), []string{"*v1.Pod", "*unstructured.Unstructured", "*v1.PartialObjectMetadata"})
	})
}

func TestStoppedCacheServesItsLastState(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("shop", "web")))
		c := newCache(t, server, cache.Options{})
		must(t, c.IndexField(t.Context(), &corev1.Pod{}, "name", byName))
		informer, _ := listen(t, c, &corev1.Pod{})
		start(t, c)()
		synctest.Wait()
		equal(t, "stopped", informer.IsStopped(), true)
		equal(t, "open connections", server.Stats().OpenConnections, 0)
		equal(t, "pods", podKeys(t, c, client.MatchingFields{"name": "web"}), []string{"shop/web"})
		wantCause(t, c.List(t.Context(), &corev1.SecretList{}), health.Closed)
	})
}

func TestRecreatedObjectIsAPlainDeleteAndAnAdd(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("shop", "gone"), pod("shop", "same"), pod("shop", "web")))
		_, events := listen(t, startCache(t, server, cache.Options{}), &corev1.Pod{})
		events.take()
		heal := server.Unreachable()
		must(t, server.Delete(pod("shop", "gone"), pod("shop", "web")))
		must(t, server.Put(pod("shop", "web")))
		server.ExpireHistory()
		heal()
		pass(30 * time.Second)
		equal(t, "events", events.take(), []string{"tombstone shop/gone", "delete shop/web", "add shop/web"})
	})
}

func TestManyIdleCachesCostNoMoreThanUpstreams(t *testing.T) {
	const caches = 200
	type cost struct{ goroutines, bytes int }
	now := func() cost {
		runtime.GC()
		runtime.GC() // Pools take two.
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		return cost{runtime.NumGoroutine(), int(memory.HeapAlloc + memory.StackInuse)}
	}
	measure := func(construct cache.NewCacheFunc) (grown cost, requests int) {
		withServer(t, func(t *testing.T, server *stowtest.Server) {
			must(t, server.Put(pod("shop", "web")))
			before := now()
			for range caches {
				config := server.Config()
				config.Timeout = 5 * time.Second
				c, err := construct(config, cache.Options{Mapper: podMapper()})
				must(t, err)
				listen(t, c, &corev1.Pod{})
				start(t, c)
				equal(t, "pods", podKeys(t, c), []string{"shop/web"})
			}
			began := server.Stats().Requests
			pass(4 * time.Second)
			after := now()
			grown = cost{after.goroutines - before.goroutines, after.bytes - before.bytes}
			pass(3 * time.Second)
			requests = server.Stats().Requests - began
		})
		return grown, requests
	}
	ours, requests := measure(stowcache.New)
	theirs, _ := measure(cache.New)
	t.Logf("with the server's share: ours %+v, upstream's %+v", ours, theirs)
	if ours.goroutines > theirs.goroutines || ours.bytes > theirs.bytes {
		t.Errorf("%d idle caches cost %+v, and upstream's %+v", caches, ours, theirs)
	}
	equal(t, "requests once the config's time-out has passed", requests, 0)
}

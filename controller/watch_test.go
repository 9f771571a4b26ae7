package controller_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
	"github.com/kubestow/kubestow/stowtest"
)

func TestWatchReconcilesEachKindOfChange(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("n/a"))
		c := r.controller(r.record, controller.WithResync(time.Hour))
		controller.Watch(r.Context(), c, r.pods(), controller.Self)
		r.expect()
		r.start(c.Run)
		r.expect("n/a")
		r.put(pod("n/b"))
		r.expect("n/b")
		r.put(pod("n/b", onNode("x")))
		r.expect("n/b")
		r.must(r.server.Delete(pod("n/a")))
		r.expect("n/a")
		pass(time.Hour)
		r.expect("n/b")
	})
}

func TestWorkersWaitOnlyForWatchesGivenBeforeStart(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("early/a"), pod("late/a"), pod("never/a"), pod("ended/a"))
		c := r.controller(r.record)
		watchForbidden := func(ctx context.Context, namespace string) (heal func()) {
			heal = r.server.Inject(stowtest.Match{Namespace: namespace}, stowtest.Status(403))
			controller.Watch(ctx, c, r.pods(kubestow.InNamespace(namespace), kubestow.InBackground()), controller.Self)
			return heal
		}
		allowEarly := watchForbidden(r.Context(), "early")
		ctx, end := context.WithCancel(r.Context())
		watchForbidden(ctx, "ended")
		r.start(c.Run)
		watchForbidden(r.Context(), "never")
		controller.Watch(r.Context(), c, r.pods(kubestow.InNamespace("late")), controller.Self)
		pass(time.Minute)
		r.expect()
		if got, want := c.Stats(), (controller.Stats{Workers: 1, Watches: 4, Syncing: 3, Queued: 1}); got != want {
			r.Fatalf("got %+v, want %+v", got, want)
		}

		allowEarly()
		pass(time.Minute)
		r.expect()
		end()
		r.expect("early/a", "late/a")
	})
}

func TestStopsWhileWaitingForSync(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.server.Inject(stowtest.Match{Resource: "pods"}, stowtest.Status(403))
		c := r.controller(r.record)
		controller.Watch(r.Context(), c, r.pods(kubestow.InBackground()), controller.Self)
		c.Enqueue(key("n/a"))
		r.must(r.start(c.Run).stop())
		r.expect()
	})
}

func TestReleaseIsNotADelete(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("shop/a"), pod("bank/a"))
		var namespaces kubestow.NamespaceSet
		r.must(namespaces.Add("shop", "bank"))
		cache := r.newCache(kubestow.WithNamespaces(&namespaces))
		defer cache.Close()
		pods := r.podsOf(r.Context(), cache)
		c := r.controller(func(ctx context.Context, key controller.Key) (controller.Result, error) {
			_, _ = r.record(ctx, key)
			snap, err := pods.Snapshot(ctx)
			if err == nil {
				_, err = snap.Get("shop", "a")
			}
			return controller.Result{}, err
		}, controller.WithBackoff(time.Minute, time.Hour))
		controller.Watch(r.Context(), c, pods, controller.Self)
		r.start(c.Run)
		r.expect("bank/a", "shop/a")

		namespaces.Remove("shop")
		pass(time.Second)
		r.expect()

		// Both fail, and only the key that is still held is retried.
		c.Enqueue(key("shop/a"), key("bank/a"))
		r.expect("bank/a", "shop/a")
		pass(time.Minute)
		r.expect("bank/a")

		r.must(namespaces.Add("shop"))
		pass(time.Second)
		r.expect("shop/a")
	})
}

func ownedBy(apiVersion, kind, name string, controls bool) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.OwnerReferences = append(p.OwnerReferences, metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: name, Controller: &controls})
	}
}

func (r *rig) expectNoDecodes(pods *kubestow.Mirror[corev1.Pod]) {
	r.Helper()
	if status := pods.Status(); status.Decodes+status.DecodedHits != 0 {
		r.Errorf("%d decodes and %d hits, want none", status.Decodes, status.DecodedHits)
	}
}

func TestOwnersAreFoundWithoutDecoding(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		pods, c := r.pods(), r.controller(r.record)
		r.start(c.Run)
		controller.Watch(r.Context(), c, pods, controller.Owner[corev1.Pod](schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}))
		controller.Watch(r.Context(), c, pods, controller.ClusterOwner[corev1.Pod](schema.GroupKind{Kind: "Node"}))

		r.put(pod("n/orphan"), pod("n/shared", ownedBy("apps/v1", "ReplicaSet", "x", false)),
			pod("n/foreign", ownedBy("example.com/v1", "ReplicaSet", "x", true)))
		r.expect()
		r.put(pod("n/static", ownedBy("v1", "Node", "node-1", true)))
		r.expect("/node-1")
		r.put(pod("n/a", ownedBy("apps/v1beta2", "ReplicaSet", "old", true)))
		r.expect("n/old")
		r.put(pod("n/a", ownedBy("apps/v1", "ReplicaSet", "new", true)))
		r.expect("n/new", "n/old")
		r.must(r.server.Delete(pod("n/a")))
		r.expect("n/new")
		r.expectNoDecodes(pods)
	})
}

func TestPredicatesDecideWithoutDecoding(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		pods, c := r.pods(), r.controller(r.record)
		r.start(c.Run)
		watch := func(name string, predicates ...controller.Predicate[corev1.Pod]) {
			toKeys := func(kubestow.Ref[corev1.Pod]) []controller.Key { return []controller.Key{{Name: name}} }
			controller.Watch(r.Context(), c, pods, toKeys, predicates...)
		}
		isWeb := controller.LabelsMatch[corev1.Pod](labels.SelectorFromSet(labels.Set{"app": "web"}))
		watch("annotations", controller.AnnotationsChanged)
		watch("both", isWeb, controller.GenerationChanged)
		watch("either", controller.AnyOf[corev1.Pod](controller.LabelsChanged, controller.AnnotationsChanged))
		watch("generation", controller.GenerationChanged)
		watch("labels", controller.LabelsChanged)
		watch("web", isWeb)

		p := pod("n/a")
		step := func(edit func(), want ...string) {
			r.Helper()
			edit()
			r.put(p)
			r.expect(want...)
		}
		step(func() {}, "/annotations", "/either", "/generation", "/labels")
		step(func() { p.Status.Phase = corev1.PodRunning })
		step(func() { p.Annotations = map[string]string{"a": "b"} }, "/annotations", "/either")
		step(func() { p.Labels = map[string]string{"app": "web"} }, "/either", "/labels", "/web")
		step(func() { p.Generation++ }, "/both", "/generation", "/web")
		step(func() { p.Labels = nil }, "/either", "/labels", "/web")
		step(func() { p.DeletionTimestamp = new(metav1.Now()) }, "/generation")
		r.must(r.server.Delete(p))
		r.expect("/annotations", "/either", "/generation", "/labels")
		r.expectNoDecodes(pods)
	})
}

func TestWatchOutlivesAPanicInItsMapper(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("n/a"), pod("n/b", onNode("x")))
		pods, c := r.pods(), r.controller(r.record)
		controller.Watch(r.Context(), c, pods, func(pod kubestow.Ref[corev1.Pod]) []controller.Key {
			return []controller.Key{{Name: pod.Shared().Spec.NodeName[:1]}}
		})
		r.start(c.Run)
		r.expect("/x")
		if got := c.Stats().Panics; got != 1 {
			r.Errorf("%d panics, want 1", got)
		}
		if pods.Status().Decodes == 0 {
			r.Error("a mapper's decodes are not counted, so other tests prove nothing by that count")
		}
	})
}

func TestAKeyIsRetriedWhereOnlyAnotherCacheLacksItsNamespace(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.put(pod("shop/a"))
		var namespaces kubestow.NamespaceSet
		whole, partial := r.newCache(), r.newCache(kubestow.WithNamespaces(&namespaces))
		defer whole.Close()
		defer partial.Close()
		read := r.podsOf(r.Context(), partial)
		c := r.controller(func(ctx context.Context, key controller.Key) (controller.Result, error) {
			snap, err := read.Snapshot(ctx)
			if err == nil {
				_, err = snap.Get(key.Namespace, key.Name)
			}
			if err != nil {
				return controller.Result{}, err
			}
			return r.record(ctx, key)
		})
		controller.Watch(r.Context(), c, r.podsOf(r.Context(), whole), controller.Self)
		r.start(c.Run)
		pass(time.Minute)
		r.must(namespaces.Add("shop"))
		pass(time.Hour)
		r.expect("shop/a")
	})
}

package sharding_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

type podGetter func(namespace, name string) (*corev1.Pod, error)

// expectShare checks that get finds exactly the replica's pods, and counts them.
func (r *rig) expectShare(p *replica, get podGetter, node string) (held int) {
	r.Helper()
	for _, key := range r.keys {
		pod, err := get(key.Namespace, key.Name)
		if !p.owns(key) {
			if health.CauseOf(err) != health.NotHeld || apierrors.IsNotFound(err) {
				r.Fatalf("%s is another's, and reading it gave the error %v", key, err)
			}
		} else if held++; err != nil || pod.Spec.NodeName != node {
			r.Fatalf("%s is held, and reading it gave %v, %v", key, pod, err)
		}
	}
	return held
}

func (r *rig) snapshot(pods *kubestow.Mirror[corev1.Pod]) *kubestow.Snapshot[corev1.Pod] {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	snapshot, err := pods.Snapshot(ctx)
	r.must(err)
	return snapshot
}

func (r *rig) countChanges(pods *kubestow.Mirror[corev1.Pod]) *tally[kubestow.ChangeType] {
	var changes tally[kubestow.ChangeType]
	go func() {
		for change := range pods.Changes(r.Context()) {
			changes.add(change.Type)
		}
	}()
	return &changes
}

func TestTheCacheHoldsItsShare(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a := r.start()
		pods := watch[corev1.Pod](r, a)
		changes := r.countChanges(pods)
		expect := func(kind kubestow.ChangeType, count int) {
			r.Helper()
			if got := changes.take(); !maps.Equal(got, map[kubestow.ChangeType]int{kind: count}) {
				r.Fatalf("the changes are %v, want %d %s", got, count, kind)
			}
		}
		r.expectShare(a, r.snapshot(pods).Get, "")
		pass(settling)
		if expect(kubestow.Added, len(r.keys)); pods.Status().Relists[health.RelistShards] != 1 {
			r.Errorf("gaining every shard took the lists %v", pods.Status().Relists)
		}

		b := r.join()
		half := r.snapshot(pods)
		held := r.expectShare(a, half.Get, "first")
		if expect(kubestow.Released, len(r.keys)-held); half.Len() != held || watch[corev1.Pod](r, b).Status().Objects != len(r.keys)-held {
			r.Errorf("it has %d pods, want %d and the rest in the other replica", half.Len(), held)
		}
		if _, err := half.List(); health.CauseOf(err) != health.NotHeld {
			r.Errorf("a list of all namespaces gave the error %v", err)
		}
		_, err := half.List(kubestow.SkipUnreadable())
		r.must(err)
		for _, request := range r.server.Requests(stowtest.Match{Verb: "watch", Resource: "pods"})[2:] {
			if request.Query.Has("shardSelector") != a.Status().ServerFilters {
				r.Errorf("with %+v, a watch had the query %v", a.Status(), request.Query)
			}
		}

		r.putPods("second")
		expect(kubestow.Updated, held)
		r.must(b.stop())
		pass(settling)
		expect(kubestow.Added, len(r.keys)-held)
		r.putPods("third")
		expect(kubestow.Updated, len(r.keys))
		r.expectShare(a, r.snapshot(pods).Get, "third")
	})
}

func TestAGainedShardIsNeverEmptyForWantOfAList(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a, b := r.join(), r.join()
		pods := watch[corev1.Pod](r, a)
		kept := pods.Status().Objects
		heal := r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Status(403))
		r.must(b.stop())
		pass(settling)
		causes := map[health.Cause]int{}
		for _, key := range r.keys {
			_, err := r.snapshot(pods).Get(key.Namespace, key.Name)
			if causes[health.CauseOf(err)]++; apierrors.IsNotFound(err) {
				r.Fatal(err)
			}
		}
		if !maps.Equal(causes, map[health.Cause]int{"": kept, health.Forbidden: len(r.keys) - kept}) {
			r.Errorf("with %d pods kept, reads gave %v", kept, causes)
		}
		heal()
		pass(settling)
		r.expectShare(a, r.snapshot(pods).Get, "first")

		b = r.join()
		r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Delay(30*time.Second))
		r.must(b.stop())
		pass(settling)
		r.expectShare(a, r.snapshot(pods).Get, "first")
	})
}

func TestShardsThatMoveDuringListsAndFaults(t *testing.T) {
	onBothServers(t, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		a := r.start()
		mirrors := []*kubestow.Mirror[corev1.Pod]{
			watch[corev1.Pod](r, a, kubestow.WithPageSize(15)),
			watch[corev1.Pod](r, a, kubestow.WithStreamingLists()),
		}
		changes := []*tally[kubestow.ChangeType]{r.countChanges(mirrors[0]), r.countChanges(mirrors[1])}
		r.server.Inject(stowtest.Match{Resource: "pods"}, stowtest.Delay(3*time.Second))
		var others []*replica
		for step := range 24 {
			if len(others) == 0 || len(others) < 3 && random.IntN(2) == 0 {
				others = append(others, r.start())
			} else {
				r.must(others[0].stop())
				others = others[1:]
			}
			if random.IntN(4) == 0 {
				r.server.ExpireHistory()
				r.server.CloseWatches(stowtest.Match{})
			}
			pass(time.Duration(random.IntN(8000)) * time.Millisecond)
			node := string(rune('a' + step))
			if r.putPods(node); step%6 != 5 {
				continue
			}
			pass(time.Minute)
			for i, pods := range mirrors {
				snapshot := r.snapshot(pods)
				if held := r.expectShare(a, snapshot.Get, node); held != snapshot.Len() || changes[i].take()[kubestow.Deleted] > 0 {
					r.Fatalf("it has %d pods of %d, or has reported a delete", snapshot.Len(), held)
				}
			}
		}
	})
}

func TestWritesToOtherShardsDoNotBlockReads(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a, _ := r.join(), r.join()
		config := kubestow.TrackWrites(r.server.Config())
		tracked, err := kubestow.New(config, a.CacheOption())
		r.must(err)
		defer tracked.Close()
		pods, err := kubestow.Watch[corev1.Pod](r.Context(), tracked)
		r.must(err)
		client := kubernetes.NewForConfigOrDie(config).CoreV1()
		for _, key := range r.keys[:10] {
			r.must(client.Pods(key.Namespace).Delete(r.Context(), key.Name, metav1.DeleteOptions{}))
			_, err := client.Pods(key.Namespace).Create(r.Context(), &corev1.Pod{ObjectMeta: metaOf(types.NamespacedName{Name: "new"})}, metav1.CreateOptions{})
			r.must(err)
			if _, err := r.snapshot(pods).Get(key.Namespace, "new"); (err == nil) != a.owns(key) {
				r.Errorf("reading what was written to %s: %v", key.Namespace, err)
			}
		}
	})
}

func TestBehindInformers(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a := r.start()
		factory, err := informers.New(kubernetes.NewForConfigOrDie(r.server.Config()), 0, informers.WithOptions(a.CacheOption()))
		r.must(err)
		r.Cleanup(factory.Shutdown)
		var events tally[string]
		pods := factory.Core().V1().Pods()
		_, err = pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { events.add("add") }, DeleteFunc: func(any) { events.add("delete") },
		})
		r.must(err)
		factory.Start(r.Context().Done())
		get := func(namespace, name string) (*corev1.Pod, error) { return pods.Lister().Pods(namespace).Get(name) }

		pass(settling)
		r.expectShare(a, get, "first")
		b := r.join()
		held := r.expectShare(a, get, "first")
		r.must(b.stop())
		pass(settling)
		r.expectShare(a, get, "first")
		if got := events.take(); !maps.Equal(got, map[string]int{"add": 2*len(r.keys) - held}) || held == len(r.keys) {
			r.Errorf("with %d pods kept throughout, the handler got %v", held, got)
		}
	})
}

func TestInformersHoldClusterScopedKindsWhole(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.must(r.server.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}))
		a, _ := r.join(), r.join()
		option := informers.WithOptions(a.CacheOption())
		typed, err := informers.New(kubernetes.NewForConfigOrDie(r.server.Config()), 0, option)
		r.must(err)
		r.Cleanup(typed.Shutdown)
		dynamic, err := informers.NewDynamicFactory(r.server.Config(), 0, option)
		r.must(err)
		r.Cleanup(dynamic.Shutdown)
		stores := map[string]cache.Store{
			"typed":   typed.Core().V1().Nodes().Informer().GetStore(),
			"dynamic": dynamic.ForResource(corev1.SchemeGroupVersion.WithResource("nodes")).Informer().GetStore(),
		}
		typed.Start(r.Context().Done())
		dynamic.Start(r.Context().Done())
		pass(time.Second)
		for name, store := range stores {
			if _, exists, err := store.GetByKey("node"); !exists || err != nil {
				r.Errorf("the %s informer lacks the node: %v", name, err)
			}
		}
	})
}

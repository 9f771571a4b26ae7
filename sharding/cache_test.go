package sharding_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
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

func TestAReplicaWithNoShardListsOneObject(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a := r.start()
		for _, option := range []kubestow.Option{kubestow.WithPageSize(10), kubestow.WithStreamingLists()} {
			watch[corev1.Pod](r, a, option)
		}
		pass(time.Second)
		for _, request := range r.server.Requests(stowtest.Match{Resource: "pods"}) {
			if query := request.Query; query.Has("sendInitialEvents") || !query.Has("watch") && query.Get("limit") != "1" || query.Has("continue") {
				r.Errorf("with no shard it asked for %v", query)
			}
		}

		r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Status(403))
		cache, err := kubestow.New(r.server.Config(), a.CacheOption())
		r.must(err)
		defer cache.Close()
		if _, err := kubestow.Watch[corev1.Pod](r.Context(), cache); health.CauseOf(err) != health.Forbidden {
			r.Errorf("without the right to list, Watch gave %v", err)
		}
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

// The other replica has written meanwhile, and this one would create it all again.
func TestAShardThatLeavesAndReturnsIsNotServedFromAnEarlierList(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a := r.start()
		pods := watch[corev1.Pod](r, a, kubestow.WithPageSize(10))
		changes := r.countChanges(pods)
		r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Delay(15*time.Second))
		pass(20 * time.Second) // The first of four pages has come.
		b := r.join()
		moved := slices.DeleteFunc(slices.Clone(r.keys), a.owns)
		r.putPods("second")
		r.must(b.stop())
		pass(settling)

		snapshot, err := pods.Snapshot(r.Context())
		r.must(err)
		for _, key := range moved {
			if pod, err := snapshot.Get(key.Namespace, key.Name); err != nil || pod.Spec.NodeName != "second" {
				r.Fatalf("reading %s gave %v, %v", key, pod, err)
			}
		}
		if got := changes.take(); len(moved) == 0 || got[kubestow.Added] != len(r.keys) || got[kubestow.Deleted] > 0 {
			r.Errorf("with %d pods moved, the changes are %v", len(moved), got)
		}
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

package kubestow_test

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/stowtest"
)

func TestExact(t *testing.T) {
	for name, options := range map[string][]kubestow.Option{
		"plain":             nil,
		"uncompressed":      nil,
		"paged":             {kubestow.WithPageSize(7)},
		"paged and gzipped": {kubestow.WithPageSize(25)},
		"streaming":         {kubestow.WithStreamingLists()},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				pods, resource := slices.Collect(workload.Pods(1, 40)), corev1.SchemeGroupVersion.WithResource("pods")
				for _, p := range pods {
					w.put(p)
				}
				w.config.DisableCompression = name == "uncompressed"
				cache := w.cache(options...)
				metadata := watch[metav1.PartialObjectMetadata](w, cache, kubestow.OfResource(resource))
				untyped := watch[unstructured.Unstructured](w, cache, kubestow.OfResource(resource))
				typed := watch[corev1.Pod](w, cache)
				churn := workload.NewChurn(1)
				for _, p := range pods[:15] {
					w.put(churn.Change(p))
				}
				synctest.Wait()

				w.expectServersPods(typed)
				want, err := dynamic.NewForConfigOrDie(w.config).Resource(resource).List(w.Context(), metav1.ListOptions{})
				w.check(err)
				whole, partial := list(w, snapshot(w, typed)), list(w, snapshot(w, metadata))
				for i, got := range list(w, snapshot(w, untyped)) {
					if !reflect.DeepEqual(got, &want.Items[i]) {
						w.Fatalf("unstructured %s differs from the server's", got.GetName())
					}
					if !reflect.DeepEqual(partial[i].ObjectMeta, whole[i].ObjectMeta) || partial[i].Kind != "Pod" {
						w.Fatalf("the metadata of %s differs from the server's", got.GetName())
					}
				}
			}, stowtest.WithStreamingListCompression())
		})
	}
}

func TestAtomic(t *testing.T) {
	run(t, func(w *world) {
		setAll := func(state string) {
			for i := range 50 {
				w.put(pod(fmt.Sprint("a/", i), state))
			}
		}
		states := func(snap *kubestow.Snapshot[corev1.Pod]) (states []string) {
			for _, p := range list(w, snap) {
				states = append(states, p.Labels["state"])
			}
			return slices.Compact(states)
		}
		setAll("old")
		mirror := watch[corev1.Pod](w, w.cache(kubestow.WithPageSize(10)))
		before := snapshot(w, mirror)
		atEachUpdate := make(chan []string, 50)
		go func() {
			for change := range mirror.Changes(w.Context()) {
				if change.Type == kubestow.Updated {
					atEachUpdate <- states(snapshot(w, mirror))
				}
			}
		}()

		w.server.Inject(stowtest.Match{Verb: "list"}, stowtest.Delay(2*time.Second))
		w.gap(func() { setAll("new") }) // It returns between two pages.
		w.expect(states(snapshot(w, mirror)), "old")
		w.wait(time.Minute)
		for range 50 {
			w.expect(<-atEachUpdate, "new")
		}
		w.expect(states(before), "old")
	})
}

func TestOrdered(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"))
		mirror := watch[corev1.Pod](w, w.cache())
		early := subscribe(w, mirror)
		w.put(pod("a/x", "2"), pod("a/y", "1"))
		synctest.Wait()
		late := subscribeBlocked(w, mirror)
		w.put(pod("a/x", "3"))
		w.remove(pod("a/y", ""))
		late.unblock()
		w.expect(early.take(), "Added a/x 1", "Updated a/x 1>2", "Added a/y 1", "Updated a/x 2>3", "Deleted a/y 1")
		w.expect(late.take(), "Added a/x 2", "Added a/y 1", "Updated a/x 2>3", "Deleted a/y 1")
	})
}

func TestComplete(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/changed", "1"), pod("a/deleted", "1"), pod("a/same", "1"))
		mirror := watch[corev1.Pod](w, w.cache())
		subscribers := []*subscriber{subscribe(w, mirror), subscribe(w, mirror, kubestow.ResyncEvery(time.Hour))}
		w.gap(func() {
			w.put(pod("a/changed", "2"), pod("a/added", "1"))
			w.remove(pod("a/deleted", ""))
		})
		for _, s := range subscribers {
			w.expect(s.take()[3:], "Deleted a/deleted 1 inferred", "Added a/added 1", "Updated a/changed 1>2")
		}
	})
}

func TestQuiet(t *testing.T) {
	t.Run("a relist reports nothing unchanged", func(t *testing.T) {
		run(t, func(w *world) {
			w.put(pod("a/listed", "1"))
			cache := w.cache()
			typed := watch[corev1.Pod](w, cache)
			untyped := watch[unstructured.Unstructured](w, cache, kubestow.OfKind(corev1.SchemeGroupVersion.WithKind("Pod")))
			w.put(pod("a/watched", "1")) // In JSON it has a kind, which a list's items lack.
			synctest.Wait()
			subscribers := []*subscriber{subscribe(w, typed), subscribe(w, untyped)}
			w.gap(func() {})
			for i, status := range cache.Status() {
				if status.Relists[health.RelistExpired] != 1 {
					w.Errorf("relists of %s: %v", status.Type, status.Relists)
				}
				w.expect(subscribers[i].take(), "Added a/listed 1", "Added a/watched 1")
			}
		})
	})
	t.Run("a resync is local and goes to those who asked", func(t *testing.T) {
		run(t, func(w *world) {
			w.put(pod("a/x", "1"))
			mirror := watch[corev1.Pod](w, w.cache())
			never := subscribe(w, mirror)
			often, seldom := subscribe(w, mirror, kubestow.ResyncEvery(time.Second)), subscribe(w, mirror, kubestow.ResyncEvery(20*time.Second))
			before := w.server.Stats()
			w.wait(time.Minute)
			w.expect(never.take()[1:])
			w.expect(often.take()[1:], slices.Repeat([]string{"Resynced a/x 1"}, 60)...)
			w.expect(seldom.take()[1:], slices.Repeat([]string{"Resynced a/x 1"}, 3)...)
			if after := w.server.Stats(); after != before || after.OpenWatches != 1 {
				w.Errorf("the server went from %+v to %+v", before, after)
			}
		})
	})
}

func TestIdentity(t *testing.T) {
	run(t, func(w *world) {
		w.put(withUID(pod("a/x", "bound"), "1"))
		mirror := watch[corev1.Pod](w, w.cache())
		s := subscribe(w, mirror)
		w.gap(func() { w.put(withUID(pod("a/x", "unbound"), "2")) })
		w.expect(s.take(), "Added a/x bound", "Deleted a/x bound inferred", "Added a/x unbound")
		w.expect(keys(w, snapshot(w, mirror), kubestow.HavingUID("1")))
		w.expect(keys(w, snapshot(w, mirror), kubestow.HavingUID("2")), "a/x")
	})
}

func TestBounded(t *testing.T) {
	const pods, rounds, limit = 100, 40, 64 << 10
	run(t, func(w *world) {
		rollOut := func(round int) {
			for i := range pods {
				w.put(pod(fmt.Sprint("a/", i), fmt.Sprint(round)))
			}
			synctest.Wait()
		}
		rollOut(0)
		mirror := watch[corev1.Pod](w, w.cache(kubestow.WithBacklogLimit(limit)))
		fast, slow := subscribe(w, mirror, kubestow.Named("fast")), subscribeBlocked(w, mirror, kubestow.Named("slow"))
		for round := 1; round <= rounds; round++ {
			rollOut(round)
		}
		if seen := len(fast.take()); seen != pods*(rounds+1) {
			w.Errorf("the fast subscriber saw %d changes", seen)
		}
		behind := mirror.Status().Subscribers[1]
		if behind.Name != "slow" || behind.Backlog != pods || !behind.Coalescing || behind.Coalesced != pods*(rounds-1) || behind.BacklogBytes > limit {
			w.Errorf("the slow subscriber: %+v", behind)
		}
		slow.unblock()
		updates := slow.take()[pods:]
		if len(updates) != pods || slices.ContainsFunc(updates, func(u string) bool { return !strings.HasSuffix(u, fmt.Sprint(" 0>", rounds)) }) {
			w.Errorf("the slow subscriber ended on %q", updates)
		}
	})
}

// bubbleGoroutines counts the goroutines on fake time, and so none of other tests.
func bubbleGoroutines() int {
	synctest.Wait()
	stacks := make([]byte, 1<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "synctest bubble")
}

func TestTidy(t *testing.T) {
	t.Run("the last to leave closes the watch and frees it", func(t *testing.T) {
		run(t, func(w *world) {
			w.put(pod("a/x", "1"))
			cache, idle := w.cache(), bubbleGoroutines()
			var leave [2]context.CancelFunc
			var held weak.Pointer[corev1.Pod]
			for i := range leave {
				var ctx context.Context
				ctx, leave[i] = context.WithCancel(w.Context())
				mirror, err := kubestow.Watch[corev1.Pod](ctx, cache)
				w.check(err)
				subscribe(w, mirror, kubestow.ResyncEvery(time.Second))
				held = weak.Make(list(w, snapshot(w, mirror).Shared())[0])
			}
			for i, wantWatches := range []int{1, 0} {
				leave[i]()
				synctest.Wait()
				if open := w.server.Stats().OpenWatches; open != wantWatches || len(cache.Status()) != wantWatches {
					w.Fatalf("after %d left, %d watches are open", i+1, open)
				}
			}
			if runtime.GC(); held.Value() != nil {
				w.Error("a decoded object outlived its watch")
			}
			cache.Close()
			if now := bubbleGoroutines(); now != idle || w.server.Stats().OpenConnections != 0 {
				w.Errorf("%d goroutines, from %d; %+v", now, idle, w.server.Stats())
			}
		})
	})
	t.Run("failed lists and watches leave nothing", func(t *testing.T) {
		run(t, func(w *world) {
			w.put(pod("a/x", "1"))
			mirror := watch[corev1.Pod](w, w.cache())
			subscribe(w, mirror, kubestow.ResyncEvery(time.Minute))
			before := bubbleGoroutines()
			for _, fault := range []stowtest.Fault{stowtest.Status(500), stowtest.Truncate(), stowtest.Drop(), stowtest.Garble(), stowtest.ErrorEvent(410)} {
				heal := w.server.Inject(stowtest.Match{Resource: "pods"}, fault)
				w.server.CloseWatches(stowtest.Match{})
				for until := w.server.Stats().Requests + 200; w.server.Stats().Requests < until; {
					w.wait(time.Minute)
				}
				heal()
			}
			w.wait(time.Minute)
			if after := bubbleGoroutines(); after != before || mirror.Status().State != health.Current {
				w.Errorf("%d goroutines, from %d; state %s", after, before, mirror.Status().State)
			}
			if lines := len(w.logged("Request failed")); lines > 60 {
				w.Errorf("1,000 failures were logged in %d lines", lines)
			}
		})
	})
}

package kubestow_test

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func namespaceOf(name, team string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
}

func ourNamespaces() kubestow.Option {
	return kubestow.WithNamespaceSelector(labels.Set{"team": "ours"}.AsSelector())
}

func TestADeletedNamespacesObjectsAreDeletedHoweverSlowTheServer(t *testing.T) {
	for name, slow := range map[string]func(*stowtest.Server) (heal func()){
		"events are held": func(s *stowtest.Server) func() {
			return s.Inject(stowtest.Match{Resource: "pods"}, stowtest.HoldEvents())
		},
		"requests wait too": func(s *stowtest.Server) func() {
			events := s.Inject(stowtest.Match{Resource: "pods"}, stowtest.HoldEvents())
			lists := s.Inject(stowtest.Match{Verb: "list"}, stowtest.Delay(time.Minute))
			return func() { events(); lists() }
		},
		"the rights went with it": func(s *stowtest.Server) func() {
			s.Inject(stowtest.Match{Namespace: "deleted"}, stowtest.Status(http.StatusForbidden))
			return s.Inject(stowtest.Match{Resource: "pods"}, stowtest.HoldEvents())
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.put(namespaceOf("deleted", "ours"), namespaceOf("kept", "ours"), pod("deleted/x", "1"), pod("kept/x", "1"))
				var got []string
				release := collect(w, watch[corev1.Pod](w, w.cache(ourNamespaces())))
				heal := slow(w.server)
				w.remove(pod("deleted/x", ""), namespaceOf("deleted", ""))
				w.wait(10 * time.Second)
				heal()
				w.wait(time.Minute)
				heal = slow(w.server)
				w.put(namespaceOf("kept", "theirs"))
				w.wait(10 * time.Second)
				heal()
				w.wait(time.Minute)
				for _, change := range release()[2:] {
					got = append(got, string(change.Type)+" "+change.Old.Key().String())
				}
				w.expect(got, "Deleted deleted/x", "Released kept/x")
			})
		})
	}
}

func TestANamespaceThatWasRecreatedEarlierIsNotTakenForDeleted(t *testing.T) {
	run(t, func(w *world) {
		w.put(namespaceOf("a", "ours"))
		s := subscribe(w, watch[corev1.Pod](w, w.cache(ourNamespaces())))
		w.remove(namespaceOf("a", ""))
		w.put(namespaceOf("a", "ours"), pod("a/x", "1"))
		w.wait(time.Minute)
		s.take() // The pod may have been released between the namespace's two events.
		w.server.Inject(stowtest.Match{Namespace: "a"}, stowtest.Status(http.StatusForbidden))
		w.put(namespaceOf("a", "theirs"))
		w.wait(time.Minute)
		w.expect(s.take(), "Released a/x 1")
	})
}

func TestAReleasedNamespaceNeverReadsAsNotFound(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"))
		var set kubestow.NamespaceSet
		mirror := watch[corev1.Pod](w, w.cache(kubestow.WithNamespaces(&set)))
		read := func() {
			snap, err := mirror.Snapshot(w.Context())
			if err == nil {
				_, err = snap.Get("a", "x")
			}
			if err != nil && health.CauseOf(err) != health.NotHeld {
				w.Error(err)
			}
		}
		ctx, stop := context.WithCancel(w.Context())
		var readers sync.WaitGroup
		readers.Go(func() {
			for range mirror.Changes(ctx) {
				read()
			}
		})
		for range 200 {
			w.check(set.Add("a"))
			read()
			readers.Go(func() {
				for range 20 {
					read()
				}
			})
			set.Remove("a")
			w.expectCause(errorOf(snapshot(w, mirror).Get("a", "x")), health.NotHeld)
		}
		stop()
		readers.Wait()
	})
}

// withLateNamespace returns a mirror of a, and of b, whose first list takes 10 s.
func withLateNamespace(w *world, cache func(...kubestow.Option) *kubestow.Cache) (*kubestow.Mirror[corev1.Pod], *kubestow.NamespaceSet) {
	w.put(pod("a/x", "1"), pod("b/x", "1"), pod("c/x", "1"))
	set := new(kubestow.NamespaceSet)
	w.check(set.Add("a"))
	mirror := watch[corev1.Pod](w, cache(kubestow.WithNamespaces(set)))
	w.server.Inject(stowtest.Match{Namespace: "b", Verb: "list"}, stowtest.Delay(10*time.Second).Times(1))
	w.check(set.Add("b"))
	return mirror, set
}

func TestOnlyTheReadsThatCoverALateNamespaceWaitForIt(t *testing.T) {
	run(t, func(w *world) {
		mirror, set := withLateNamespace(w, w.cache)
		s, start := collect(w, mirror), time.Now()
		snap := snapshot(w, mirror)
		w.expect(keys(w, snap, kubestow.InNamespace("a")), "a/x")
		if time.Since(start) > 0 {
			w.Error("a read of another namespace waited")
		}

		// The snapshot shows none of what happens while it waits.
		w.put(pod("a/later", "1"))
		w.check(set.Add("c"))
		w.expect(keys(w, snap), "a/x", "b/x")
		w.expectCause(errorOf(snap.Get("c", "x")), health.NotHeld)
		w.put(pod("b/later", "1"))
		w.wait(0)
		w.expect(keys(w, snap, kubestow.InNamespace("b")), "b/x")
		if snap.Len() != 2 {
			w.Errorf("it has %d objects", snap.Len())
		}

		for _, change := range s() {
			if change.Initial == (change.New.Key().Name == "later") {
				w.Errorf("%s has Initial=%t", describe(change), change.Initial)
			}
		}
	})
}

func TestALateListIgnoresWhatBecameUnreadableElsewhereMeanwhile(t *testing.T) {
	run(t, func(w *world) {
		mirror, _ := withLateNamespace(w, w.cache)
		snap := snapshot(w, mirror)
		w.check(w.server.PutRaw(pod("a/x", "2"), func(_ string, encoded []byte) []byte { return append(encoded, 2<<3, 1) }))
		w.expect(keys(w, snap), "a/x", "b/x")
		w.expectCause(errorOf(snapshot(w, mirror).List()), health.Unreadable)
	})
}

func TestALateListFailsOnceItsIndexIsGone(t *testing.T) {
	run(t, func(w *world) {
		var cache *kubestow.Cache
		withLateNamespace(w, func(options ...kubestow.Option) *kubestow.Cache {
			cache = w.cache(options...)
			return cache
		})
		ctx, stop := context.WithCancel(w.Context())
		defer stop()
		mirror, err := kubestow.Watch[corev1.Pod](ctx, cache, kubestow.InBackground())
		w.check(err)
		byName := kubestow.NewIndex("name", func(p *corev1.Pod) []string { return []string{p.Name} })
		mirror.AddIndex(byName)
		snap := snapshot(w, mirror)
		stop()
		w.expectCause(errorOf(snap.List(byName.Is("x"))), health.Closed)
	})
}

func TestALateNamespaceThatFailedFailsTheSnapshotsListsToo(t *testing.T) {
	run(t, func(w *world) {
		mirror, set := withLateNamespace(w, w.cache)
		heal := w.server.Inject(stowtest.Match{Namespace: "c"}, stowtest.Status(http.StatusInternalServerError))
		w.check(set.Add("c"))
		snap := snapshot(w, mirror)
		w.expectCause(errorOf(snap.Get("c", "x")), health.ServerError)
		heal()
		w.wait(time.Minute)
		w.expectCause(errorOf(snap.List()), health.ServerError)
		w.expect(keys(w, snap, kubestow.SkipUnreadable()), "a/x", "b/x")
		w.expect(keys(w, snapshot(w, mirror)), "a/x", "b/x", "c/x")
	})
}

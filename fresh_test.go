package kubestow_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func errorOf[T any](_ T, err error) error { return err }

func TestFresh(t *testing.T) {
	type pods = clientcorev1.PodInterface
	writes := map[string]func(context.Context, pods) error{
		"create": func(ctx context.Context, c pods) error {
			return errorOf(c.Create(ctx, pod("b/new", "1"), metav1.CreateOptions{}))
		},
		"update": func(ctx context.Context, c pods) error {
			return errorOf(c.Update(ctx, pod("b/x", "2"), metav1.UpdateOptions{}))
		},
		"patch": func(ctx context.Context, c pods) error {
			return errorOf(c.Patch(ctx, "x", types.MergePatchType, []byte(`{"status":{"phase":"Running"}}`), metav1.PatchOptions{}, "status"))
		},
		"apply": func(ctx context.Context, c pods) error {
			return errorOf(c.Apply(ctx, applycorev1.Pod("x", "b").WithLabels(map[string]string{"k": "v"}), metav1.ApplyOptions{FieldManager: "test"}))
		},
		"delete": func(ctx context.Context, c pods) error { return c.Delete(ctx, "x", metav1.DeleteOptions{}) },
		"delete collection": func(ctx context.Context, c pods) error {
			return c.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		},
	}
	lags := map[string]stowtest.Fault{"late events": stowtest.DelayEvents(2 * time.Second), "no events": stowtest.HoldEvents()}
	for name, write := range writes {
		for lagName, lag := range lags {
			t.Run(name+", "+lagName, func(t *testing.T) {
				run(t, func(w *world) {
					w.put(pod("a/x", "1"), pod("b/x", "1"))
					w.config = kubestow.TrackWrites(w.config)
					mirror := watch[corev1.Pod](w, w.cache(), kubestow.InNamespace("a"), kubestow.InNamespace("b"))
					w.server.Inject(stowtest.Match{Verb: "watch"}, lag)
					start := time.Now()
					w.check(write(w.Context(), w.client().CoreV1().Pods("b")))
					if w.expectServersPods(mirror); time.Since(start) > 6*time.Second {
						w.Errorf("the read waited %s", time.Since(start))
					}
					start = time.Now()
					if snapshot(w, mirror); time.Since(start) > 0 {
						w.Error("the next read waited too")
					}
				})
			})
		}
	}
}

func TestAWriteWhoseEventIsPromptCostsNoRequestAndNoTime(t *testing.T) {
	run(t, func(w *world) {
		w.config = kubestow.TrackWrites(w.config)
		mirror, client := watch[corev1.ConfigMap](w, w.cache()), w.client().CoreV1().ConfigMaps("a")
		start := time.Now()
		w.check(errorOf(client.Create(w.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x"}}, metav1.CreateOptions{})))
		w.expect(keys(w, snapshot(w, mirror)), "a/x")
		w.check(client.Delete(w.Context(), "x", metav1.DeleteOptions{}))
		w.expect(keys(w, snapshot(w, mirror)))
		if time.Since(start) > 0 || w.requests("list")+w.requests("watch") != 2 {
			w.Errorf("took %s, %d lists and %d watches", time.Since(start), w.requests("list"), w.requests("watch"))
		}
	})
}

func TestNoSurplusChildrenUnderLongLag(t *testing.T) {
	run(t, func(w *world) {
		w.config = kubestow.TrackWrites(w.config)
		mirror, client := watch[corev1.Pod](w, w.cache()), w.client().CoreV1().Pods("a")
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.HoldEvents())
		for start := time.Now(); time.Since(start) < 6*time.Minute; w.wait(time.Second) {
			for range 3 - snapshot(w, mirror).Len() {
				w.check(errorOf(client.Create(w.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "child-"}}, metav1.CreateOptions{})))
			}
		}
		if creates := w.requests("create"); creates != 3 {
			w.Errorf("%d creates", creates)
		}
	})
}

func TestAnObjectOutsideTheSelectorCanBeToldFromOneThatIsGone(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "ours"))
		w.config = kubestow.TrackWrites(w.config)
		mirror := watch[corev1.Pod](w, w.cache(), kubestow.MatchingLabels(labels.Set{"state": "ours"}.AsSelector()))
		client := w.client().CoreV1().Pods("a")
		w.check(errorOf(client.Update(w.Context(), pod("a/x", "theirs"), metav1.UpdateOptions{})))
		if _, err := snapshot(w, mirror).Get("a", "x"); !apierrors.IsNotFound(err) {
			w.Errorf("after a write moved it out: %v", err)
		}
		for i := range 3 {
			start := time.Now()
			w.check(errorOf(client.Update(w.Context(), pod("a/x", fmt.Sprint("theirs", i)), metav1.UpdateOptions{})))
			if snapshot(w, mirror); time.Since(start) > 2*time.Second || len(mirror.Status().Relists) > 0 {
				w.Errorf("a write that sends no event held a read for %s, with relists %v", time.Since(start), mirror.Status().Relists)
			}
		}
		for name, want := range map[string]bool{"x": true, "gone": false} {
			if exists, err := mirror.Exists(w.Context(), "a", name); exists != want || err != nil {
				w.Errorf("Exists(%s) = %v, %v", name, exists, err)
			}
		}
	})
}

func TestASnapshotCanBeAskedToBeNew(t *testing.T) {
	run(t, func(w *world) {
		mirror := watch[corev1.Pod](w, w.cache())
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.DelayEvents(2*time.Second))
		w.put(pod("a/x", "1"))
		w.expect(keys(w, snapshot(w, mirror)))
		w.expect(keys(w, snapshot(w, mirror, kubestow.AtLeast(fmt.Sprint(w.server.Revision())))), "a/x")
		w.put(pod("a/y", "1"))
		w.expect(keys(w, snapshot(w, mirror, kubestow.UpToDate())), "a/x", "a/y")

		for _, version := range []string{"99999", "soon"} {
			w.expectCause(errorOf(mirror.Snapshot(w.Context(), kubestow.AtLeast(version))), health.Rejected)
		}
		w.put(pod("a/z", "1"))
		ctx, cancel := context.WithTimeout(w.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := mirror.Snapshot(ctx, kubestow.UpToDate()); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("past its deadline: %v", err)
		}
	})
}

func TestADeleteIsNotMistakenForAnEarlierExitFromTheSelector(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "ours"))
		w.config = kubestow.TrackWrites(w.config)
		mirror := watch[corev1.Pod](w, w.cache(), kubestow.MatchingLabels(labels.Set{"state": "ours"}.AsSelector()))
		w.server.Inject(stowtest.Match{}, stowtest.DelayEvents(time.Second))
		w.put(pod("a/x", "theirs"))
		w.wait(300 * time.Millisecond)
		w.put(pod("a/x", "ours"))
		w.wait(600 * time.Millisecond)
		w.check(w.client().CoreV1().Pods("a").Delete(w.Context(), "x", metav1.DeleteOptions{}))
		for range 10 {
			w.expect(keys(w, snapshot(w, mirror)))
			w.wait(100 * time.Millisecond)
		}
	})
}

func TestOneWriteWithoutAVersionCostsOneSmallListForAllReaders(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "0"), pod("b/x", "0"))
		w.config = kubestow.TrackWrites(w.config)
		mirror, client := watch[corev1.Pod](w, w.cache()), w.client().CoreV1()
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.DelayEvents(5*time.Millisecond))
		w.server.Inject(stowtest.Match{Verb: "list"}, stowtest.Delay(5*time.Millisecond))
		w.check(client.Pods("b").DeleteCollection(w.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		var busy sync.WaitGroup
		busy.Go(func() {
			for i := range 1000 {
				w.check(errorOf(client.Pods("a").Update(w.Context(), pod("a/x", fmt.Sprint(i)), metav1.UpdateOptions{})))
				time.Sleep(3 * time.Millisecond)
			}
		})
		for range 20 {
			busy.Go(func() {
				for range 10 {
					w.expect(keys(w, snapshot(w, mirror)), "a/x")
					time.Sleep(200 * time.Millisecond)
				}
			})
		}
		if busy.Wait(); w.requests("list") > 3 {
			w.Errorf("200 reads made %d lists", w.requests("list"))
		}
	})
}

func TestAWriteThatCannotBeAwaitedFailsOnlyTheReadsThatCoverIt(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"), pod("b/x", "1"))
		w.config = kubestow.TrackWrites(w.config)
		mirror, client := watch[corev1.Pod](w, w.cache(), kubestow.InNamespace("a"), kubestow.InNamespace("b")), w.client().CoreV1()
		for _, verb := range []string{"list", "watch"} {
			w.server.Inject(stowtest.Match{Verb: verb, Namespace: "b"}, stowtest.Status(403))
		}
		w.server.CloseWatches(stowtest.Match{})
		w.wait(time.Minute)
		w.check(errorOf(client.Pods("b").Update(w.Context(), pod("b/x", "2"), metav1.UpdateOptions{})))
		w.expectCause(errorOf(snapshot(w, mirror).Get("b", "x")), health.Forbidden)

		w.server.Unreachable()
		w.wait(time.Minute)
		if errorOf(client.Pods("a").Update(w.Context(), pod("a/x", "never-sent"), metav1.UpdateOptions{})) == nil {
			w.Fatal("the write succeeded")
		}
		w.expect(keys(w, snapshot(w, mirror), kubestow.InNamespace("a")), "a/x")
	})
}

func TestAWriteInANamespaceJustCreatedIsRead(t *testing.T) {
	run(t, func(w *world) {
		ours := labels.Set{"team": "ours"}
		w.config = kubestow.TrackWrites(w.config)
		mirror, client := watch[corev1.Pod](w, w.cache(kubestow.WithNamespaceSelector(ours.AsSelector()))), w.client().CoreV1()
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.DelayEvents(100*time.Millisecond))
		w.check(errorOf(client.Namespaces().Create(w.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: ours}}, metav1.CreateOptions{})))
		w.check(errorOf(client.Pods("n").Create(w.Context(), pod("n/x", "1"), metav1.CreateOptions{})))
		w.expect(keys(w, snapshot(w, mirror)), "n/x")
	})
}

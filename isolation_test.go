package kubestow_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func TestAKindWhoseListsHangDelaysNoOther(t *testing.T) {
	run(t, func(w *world) {
		w.server.Inject(stowtest.Match{Verb: "list", Resource: "secrets"}, stowtest.Delay(time.Hour))
		cache, options := w.cache(), []kubestow.WatchOption{kubestow.InBackground()}
		for i := range 40 {
			options = append(options, kubestow.InNamespace(fmt.Sprint("n", i)))
		}
		watch[corev1.Secret](w, cache, options...)
		start := time.Now()
		if watch[corev1.Pod](w, cache); time.Since(start) > 0 {
			w.Errorf("pods took %s", time.Since(start))
		}
	})
}

func TestAnObjectNestedTooDeepIsOneUnreadableObject(t *testing.T) {
	run(t, func(w *world) {
		w.check(w.server.Install(widgetKind()))
		for name, depth := range map[string]int{"a/deep": 9_500, "a/too-deep": 10_500} {
			w.check(w.server.PutRaw(widget(name, int64(777)), func(_ string, raw []byte) []byte {
				return bytes.Replace(raw, []byte(`"size":777`), []byte(`"size":`+strings.Repeat("[", depth)+strings.Repeat("]", depth)), 1)
			}))
		}
		snap := snapshot(w, watch[unstructured.Unstructured](w, w.cache(), ofWidgets()))
		w.check(errorOf(snap.Get("a", "deep")))
		w.expectCause(errorOf(snap.Get("a", "too-deep")), health.Unreadable)
	})
}

func TestAnUnreadableObjectsErrorNamesTheFieldAndNotItsValue(t *testing.T) {
	run(t, func(w *world) {
		w.check(w.server.Install(widgetKind()))
		w.put(widget("a/x", 4111.1111))
		_, err := snapshot(w, watch[Widget](w, w.cache(), ofWidgets())).Get("a", "x")
		if !strings.HasSuffix(fmt.Sprint(err), "the number in size is no int") || len(w.logged("4111")) > 0 {
			w.Errorf("%v\n%q", err, w.logged("4111"))
		}
	})
}

func TestIsolated(t *testing.T) {
	t.Run("a malformed object", func(t *testing.T) {
		run(t, func(w *world) {
			w.check(w.server.Install(widgetKind()))
			w.put(widget("a/good", int64(1)), widget("a/born-bad", "text"), widget("b/turns-bad", int64(1)), widget("c/good", int64(1)))
			mirror := watch[Widget](w, w.cache(), ofWidgets())
			s := subscribe(w, mirror)
			w.put(widget("b/turns-bad", "text"), widget("a/good", int64(2)))
			w.gap(func() {})
			w.expect(s.take(), "Added a/good 1", "Added b/turns-bad 1", "Added c/good 1", "Updated a/good 1>2")

			snap := snapshot(w, mirror)
			_, getErr := snap.Get("a", "born-bad")
			_, listErr := snap.List(kubestow.InNamespace("b"))
			_, lastLabelsErr := snap.List(kubestow.MatchingLabels(labels.Set{"state": "1"}.AsSelector()))
			for err, name := range map[*error]string{&getErr: "born-bad", &listErr: "turns-bad", &lastLabelsErr: "turns-bad"} {
				if failure, ok := errors.AsType[*health.Error](*err); !ok || failure.Cause != health.Unreadable || failure.Name != name || apierrors.IsNotFound(*err) {
					w.Errorf("a read that covers %s: %v", name, *err)
				}
			}
			w.expect(keys(w, snap, kubestow.InNamespace("c")), "c/good")
			w.expect(keys(w, snap, kubestow.MatchingLabels(labels.Set{"state": "2"}.AsSelector())), "a/good")
			w.expect(keys(w, snap, kubestow.SkipUnreadable()), "a/good", "c/good")
			if status := mirror.Status(); status.UnreadableCount != 2 || len(w.logged("born-bad")) != 1 {
				w.Errorf("%+v\n%q", status, w.logged("born-bad"))
			}

			w.put(widget("a/born-bad", int64(3)), widget("b/turns-bad", int64(3)))
			w.expect(s.take(), "Added a/born-bad 3", "Updated b/turns-bad 1>3")
			w.expect(keys(w, snapshot(w, mirror)), "a/born-bad", "a/good", "b/turns-bad", "c/good")
		})
	})
	t.Run("malformed protobuf that is then deleted", func(t *testing.T) {
		run(t, func(w *world) {
			w.put(pod("a/x", "1"))
			mirror := watch[corev1.Pod](w, w.cache())
			s := subscribe(w, mirror)
			w.check(w.server.PutRaw(pod("a/x", "2"), func(_ string, raw []byte) []byte { return append(raw, 0x12, 0x02, 0x0a, 0x7f) }))
			w.wait(time.Minute)
			_, err := snapshot(w, mirror).Get("a", "x")
			w.expectCause(err, health.Unreadable)
			if relists := mirror.Status().Relists; relists[health.RelistVerify] != 1 {
				w.Errorf("it was fetched again %v", relists)
			}
			w.remove(pod("a/x", ""))
			if seen := s.take(); len(seen) != 2 || !strings.HasPrefix(seen[1], "Deleted a/x") {
				w.Errorf("saw %q", seen)
			}
			w.expect(keys(w, snapshot(w, mirror)))
		})
	})
	t.Run("a forbidden namespace", func(t *testing.T) {
		run(t, func(w *world) {
			w.put(pod("open/x", "1"), pod("shut/x", "1"), pod("other/x", "1"))
			grant := w.server.Inject(stowtest.Match{Namespace: "shut"}, stowtest.Status(403))
			mirror := watch[corev1.Pod](w, w.cache(), kubestow.InNamespace("open"), kubestow.InNamespace("shut"))
			s, snap := subscribe(w, mirror), snapshot(w, mirror)
			_, err := snap.Get("shut", "x")
			w.expectCause(err, health.Forbidden)
			_, err = snap.List()
			w.expectCause(err, health.Forbidden)
			_, err = snap.Get("other", "x")
			w.expectCause(err, health.NotHeld)
			w.expect(keys(w, snap, kubestow.InNamespace("open")), "open/x")
			w.expect(keys(w, snap, kubestow.SkipUnreadable()), "open/x")
			grant()
			w.wait(30 * time.Second)
			w.expect(s.take(), "Added open/x 1", "Added shut/x 1")
			w.expect(keys(w, snapshot(w, mirror)), "open/x", "shut/x")
		})
	})
	t.Run("a CRD that comes and goes", func(t *testing.T) {
		run(t, func(w *world) {
			cache := w.cache()
			pods, widgets := watch[corev1.Pod](w, cache), watch[Widget](w, cache, ofWidgets(), kubestow.InBackground())
			s := subscribe(w, widgets)
			for round := range int64(2) {
				w.put(pod("a/x", fmt.Sprint(round)))
				w.wait(5 * time.Minute)
				w.expectServersPods(pods)
				w.expectCause(widgets.Status().LastError, health.KindNotServed)
				w.check(w.server.Install(widgetKind()))
				w.put(widget("a/w", round))
				w.wait(30 * time.Second)
				w.check(w.server.Uninstall(widgetKind()))
				w.expect(s.take(), fmt.Sprint("Added a/w ", round), fmt.Sprint("Deleted a/w ", round))
			}
			if lines := w.logged("Request failed"); len(lines) > 4 {
				w.Errorf("logged %q", lines)
			}
		})
	})
}

// A proxy that has lost its route for a moment answers 404 to discovery as well.
func TestABrief404IsNoRemovedKind(t *testing.T) {
	for times := 1; times <= 6; times++ {
		run(t, func(w *world) {
			w.check(w.server.Install(widgetKind()))
			w.put(pod("a/x", "1"), widget("a/w", 1))
			pods, widgets := watch[corev1.Pod](w, w.cache()), watch[Widget](w, w.cache(), ofWidgets())
			for _, resource := range []string{"pods", "widgets"} {
				w.server.Inject(stowtest.Match{}, stowtest.Status(http.StatusNotFound).Times(times))
				w.server.CloseWatches(stowtest.Match{Resource: resource})
				for range 300 {
					w.wait(100 * time.Millisecond)
					w.expect(append(keys(w, snapshot(w, pods)), keys(w, snapshot(w, widgets))...), "a/x", "a/w")
				}
			}
		})
	}
}

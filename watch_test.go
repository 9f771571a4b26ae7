package kubestow_test

import (
	"fmt"
	"path"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func TestEqualWatchesShareOneOnTheServer(t *testing.T) {
	run(t, func(w *world) {
		onNode := pod("a/x", "1")
		onNode.Spec.NodeName = "n"
		w.put(onNode, pod("b/y", "2"))
		cache, ofPods := w.cache(), kubestow.OfKind(corev1.SchemeGroupVersion.WithKind("Pod"))
		expectOpen := func(want int) {
			w.Helper()
			if open := w.server.Stats().OpenWatches; open != want {
				w.Fatalf("%d watches are open, want %d", open, want)
			}
		}
		watch[corev1.Pod](w, cache)
		watch[corev1.Pod](w, cache)
		metadata := watch[metav1.PartialObjectMetadata](w, cache, ofPods)
		expectOpen(1)
		if got := list(w, snapshot(w, metadata))[0]; got.Name != "x" || got.Kind != "Pod" {
			w.Errorf("the metadata view gives %+v", got)
		}
		w.expect(keys(w, snapshot(w, watch[corev1.Pod](w, cache, kubestow.InNamespace("b")))), "b/y")
		w.expect(keys(w, snapshot(w, watch[corev1.Pod](w, cache, kubestow.MatchingLabels(labels.Set{"state": "2"}.AsSelector())))), "b/y")
		w.expect(keys(w, snapshot(w, watch[corev1.Pod](w, cache, kubestow.MatchingFields(fields.OneTermEqualSelector("spec.nodeName", "n"))))), "a/x")
		expectOpen(4)
	})
}

func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprint("/", path.Base(file), ":", line+1)
}

func TestAWatchIsNamedAfterTheLineThatAskedForIt(t *testing.T) {
	run(t, func(w *world) {
		cache, want := w.cache(), map[string]string{}
		want["pods"] = nextLine()
		w.check(errorOf(kubestow.Watch[corev1.Pod](w.Context(), cache)))
		want["nodes"] = nextLine()
		go func() { _, _ = kubestow.Watch[corev1.Node](w.Context(), cache) }()
		want["secrets"] = nextLine()
		go kubestow.Watch[corev1.Secret](w.Context(), cache) //nolint:errcheck // The bare go statement is the case under test.
		want["services"] = "mine"
		watch[corev1.Service](w, cache, kubestow.Named("mine"))
		for _, status := range cache.Status() {
			if !strings.HasSuffix(status.Name, want[status.Resource]) {
				w.Errorf("the watch on %s is named %q, want %q", status.Resource, status.Name, want[status.Resource])
			}
			delete(want, status.Resource)
		}
		if len(want) > 0 {
			w.Errorf("no status for %v", want)
		}
	})
}

func TestAWatchLogsItsLife(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"))
		cache := w.cache()
		subscribe(w, watch[corev1.Pod](w, cache, kubestow.Named("mine")), kubestow.ResyncEvery(time.Minute))
		w.wait(time.Minute)
		cache.Close()
		for message, facts := range map[string][]string{
			"Watch started": nil, "Listed": {`"objects"=1`, "duration"}, "Resynced": {`"objects"=1`, "duration"}, "Watch stopped": {`"duration"="1m0s"`},
		} {
			lines := w.logged(message)
			for _, fact := range append(facts, `"watch"="mine"`, `"resource"="pods"`) {
				if len(lines) != 1 || !strings.Contains(lines[0], fact) {
					w.Errorf("%s: want %s in %q", message, fact, lines)
				}
			}
		}
	})
}

func TestListAndWatchAreTheOnlyRightsNeeded(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"))
		w.server.Inject(stowtest.Match{Verb: "get"}, stowtest.Status(403)) // Discovery too.
		w.expectServersPods(watch[corev1.Pod](w, w.cache()))
	})
}

func TestNamespacesComeAndGoByName(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"), pod("b/x", "1"))
		namespaces := new(kubestow.NamespaceSet)
		mirror := watch[corev1.Pod](w, w.cache(kubestow.WithNamespaces(namespaces)))
		s := subscribe(w, mirror)
		w.expect(keys(w, snapshot(w, mirror)))
		w.check(namespaces.Add("a"))
		w.expect(keys(w, snapshot(w, mirror)), "a/x")
		w.check(namespaces.Add("b"))
		w.expect(keys(w, snapshot(w, mirror)), "a/x", "b/x")
		namespaces.Remove("a")
		w.expectCause(errorOf(snapshot(w, mirror).Get("a", "x")), health.NotHeld)
		w.expect(s.take(), "Added a/x 1", "Added b/x 1", "Released a/x 1")
		if open := w.server.Stats().OpenWatches; open != 1 {
			w.Errorf("%d watches are open", open)
		}
	})
}

func TestNamespacesComeAndGoByLabel(t *testing.T) {
	run(t, func(w *world) {
		namespace := func(name, team string) *corev1.Namespace {
			return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
		}
		w.put(namespace("a", "ours"), namespace("b", "theirs"), pod("a/x", "1"), pod("b/x", "1"))
		grant := w.server.Inject(stowtest.Match{Resource: "namespaces"}, stowtest.Status(403))
		cache := w.cache(kubestow.WithNamespaceSelector(labels.Set{"team": "ours"}.AsSelector()))
		mirror := watch[corev1.Pod](w, cache, kubestow.InBackground())
		w.expectCause(errorOf(mirror.Snapshot(w.Context())), health.Forbidden)
		s := subscribe(w, mirror)
		grant()
		w.wait(30 * time.Second)
		w.put(namespace("b", "ours"))
		w.wait(time.Second)
		w.put(namespace("a", "theirs"))
		w.wait(5 * time.Second)
		w.expect(s.take(), "Added a/x 1", "Added b/x 1", "Released a/x 1")

		w.server.Inject(stowtest.Match{Resource: "pods"}, stowtest.DelayEvents(time.Second))
		w.remove(pod("b/x", ""), namespace("b", ""))
		w.wait(5 * time.Second)
		w.expect(s.take(), "Deleted b/x 1") // Although the namespace's event came first.
	})
}

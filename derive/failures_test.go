package derive_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/derive"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

// byName gives each pod's node as a key, and its name as the value.
func byName(d *derive.Deps, p *corev1.Pod) (map[derive.Key]*string, error) {
	return map[derive.Key]*string{{Namespace: d.Key().Namespace, Name: p.Spec.NodeName}: new(p.Name)}, nil
}

func TestAFailureKeepsTheLastOutputAndIsRetried(t *testing.T) {
	for name, fail := range map[string]func() error{
		"an error that reads as NotFound": func() error { return apierrors.NewNotFound(corev1.Resource("nodes"), "private") },
		"a panic":                         func() error { panic("private") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(pod("a/x", "1", "n1"), pod("a/y", "2", "n1"), service("a/s1", "1"), service("a/s2", "2"))
				var failing atomic.Bool
				c := w.cache()
				nodes := derive.Map(w.graph, "nodes", watch[corev1.Pod](w, c), func(d *derive.Deps, p *corev1.Pod) (*string, error) {
					if failing.Load() {
						return nil, fail()
					}
					return nodeOf(d, p)
				})
				routes := backends(w.graph, watch[corev1.Service](w, c), nodes)
				w.start()
				changes := follow(w, routes)
				failing.Store(true)
				w.put(pod("a/x", "1", "n2"))

				snap := snapshot(w, routes)
				_, err := snap.Get("a", "s1")
				w.expectError(err, health.NotComputed, `backends "s1"`, `nodes "x"`, "private")
				w.equal("NotFound", apierrors.IsNotFound(err), false)
				w.expectError(errorOf(snap.List()), health.NotComputed)
				w.check(errorOf(snap.Get("a", "s2")))
				last, err := contentsOf(snap.LastGood())
				w.check(err)
				w.equal("the last good outputs", last, text{"a/s1": "n1", "a/s2": "n1"})
				w.equal("changes", changes(), "")
				if summary := health.Summary(routes.Status().LastError); strings.Contains(summary, "private") || !strings.Contains(summary, `nodes "x"`) {
					w.Fatal(summary)
				}

				w.wait(10 * time.Minute)
				if calls := recomputations(nodes); calls < 10 || calls > 40 {
					w.Fatalf("%d calls in ten minutes", calls)
				}
				failing.Store(false)
				w.wait(time.Minute)
				w.expect(routes, text{"a/s1": "n2", "a/s2": "n1"})
				w.equal("changes", changes(), "Updated a/s1")
			})
		})
	}
}

func TestAFunctionThatRecoversFromAFailedFetchStillFails(t *testing.T) {
	inWorld(t, func(w *world) {
		pods := watch[corev1.Pod](w, w.cache(), kubestow.InNamespace("a"))
		found := derive.Single(w.graph, "found", func(d *derive.Deps) (output *string, _ error) {
			defer func() { _, output = recover(), new("absent") }()
			return &derive.FetchOne(d, pods, "b", "x").Name, nil
		})
		w.start()
		w.expectError(errorOf(snapshot(w, found).Get("", "")), health.NotComputed, "not held")
	})
}

func TestItSyncsOnlyOnceWhatItFetchesHas(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"), service("a/s", "1"))
		heal := w.server.Inject(stowtest.Match{Resource: "pods"}, stowtest.Status(403))
		c := w.cache()
		routes := backends(w.graph, watch[corev1.Service](w, c), derive.Map(w.graph, "nodes", watch[corev1.Pod](w, c), nodeOf))
		w.start()
		changes := follow(w, routes)
		w.wait(time.Minute)
		w.expectError(errorOf(routes.Snapshot(w.Context())), health.Forbidden, "pods")
		w.equal("the state", routes.Status().State, health.Failing)
		w.equal("ready", health.Ready(w.graph, 0).Run(nil) == nil, false)
		heal()
		w.wait(time.Minute)
		w.equal("changes", changes(), "Added a/s")
		w.expect(routes, text{"a/s": "n1"})
		w.check(health.Ready(w.graph, 0).Run(nil))
	})
}

func TestAReleasedNamespaceIsNoDelete(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"), pod("b/x", "1", "n2"))
		var namespaces kubestow.NamespaceSet
		w.check(namespaces.Add("a", "b"))
		pods := watch[corev1.Pod](w, w.cache(kubestow.WithNamespaces(&namespaces)))
		nodes, names := derive.Map(w.graph, "nodes", pods, nodeOf), derive.FlatMap(w.graph, "names", pods, byName)
		groups := derive.GroupBy(w.graph, "groups", pods, byNode(), count)
		one := derive.Single(w.graph, "one", func(d *derive.Deps) (*string, error) { return new(*derive.FetchOne(d, names, "b", "n2")), nil })
		w.start()
		ofNodes, ofNames, ofGroups, ofOne := follow(w, nodes), follow(w, names), follow(w, groups), follow(w, one)

		namespaces.Remove("b")
		w.equal("changes", []string{ofNodes(), ofNames(), ofGroups(), ofOne()}, []string{"Released b/x", "Released b/n2", "Released n2", ""})
		w.expectError(errorOf(snapshot(w, nodes).Get("b", "x")), health.NotHeld)
		w.expectError(errorOf(snapshot(w, names).Get("b", "n2")), health.NotHeld)
		w.expectError(errorOf(snapshot(w, one).Get("", "")), health.NotComputed, "not held")

		w.server.Inject(stowtest.Match{Verb: "list"}, stowtest.Delay(10*time.Second))
		w.check(namespaces.Add("b"))
		began := time.Now()
		w.check(errorOf(snapshot(w, nodes).Get("a", "x")))
		w.equal("the wait for a namespace that stayed", time.Since(began), time.Duration(0))
		w.expect(groups, text{"n1": "1", "n2": "1"}) // It waits for the list.
		w.expect(names, text{"a/n1": "x", "b/n2": "x"})
		w.expect(one, text{"": "x"})
	})
}

func TestAnInputThatEndsFailsItsReaders(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"))
		c := w.cache()
		watch[corev1.Pod](w, c) // It keeps the watch open.
		ctx, end := context.WithCancel(w.Context())
		pods, err := kubestow.Watch[corev1.Pod](ctx, c)
		w.check(err)
		nodes := derive.Map(w.graph, "nodes", pods, nodeOf)
		all := derive.Single(w.graph, "all", func(d *derive.Deps) (*string, error) { return count(d, derive.Fetch(d, pods)) })
		w.start()
		changes := follow(w, nodes)
		end()
		w.equal("changes", changes(), "")
		w.expectError(errorOf(nodes.Snapshot(w.Context())), health.Closed, "pods")
		w.expectError(errorOf(snapshot(w, all).Get("", "")), health.NotComputed, "has stopped")
	})
}

func TestTwoInputsThatGiveOneKeyAreNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"))
		names := derive.FlatMap(w.graph, "names", watch[corev1.Pod](w, w.cache()), byName)
		w.start()
		changes := follow(w, names)
		w.put(pod("a/y", "1", "n1"))
		w.expectError(errorOf(snapshot(w, names).Get("a", "n1")), health.DuplicateKey, `pods "a/x"`, `pods "a/y"`)
		w.remove(pod("a/x", "1", "n1"))
		w.expect(names, text{"a/n1": "y"})
		w.equal("changes", changes(), "Updated a/n1")
	})
}

func TestAFlatMapThatFailsWithNoOutputFailsLists(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"))
		names := derive.FlatMap(w.graph, "names", watch[corev1.Pod](w, w.cache()), func(*derive.Deps, *corev1.Pod) (map[derive.Key]*string, error) {
			return nil, errors.New("broken")
		})
		w.start()
		w.expectError(errorOf(snapshot(w, names).List(kubestow.InNamespace("a"))), health.NotComputed, `"x" in namespace "a"`)
		w.remove(pod("a/x", "1", "n1"))
		w.expect(names, text{})
	})
}

func TestACycleIsNamedAndHeals(t *testing.T) {
	inWorld(t, func(w *world) {
		loops, set := derive.Static(w.graph, "loops", map[derive.Key]*bool{{}: new(true)})
		var second *kubestow.Mirror[string]
		first := derive.Single(w.graph, "first", func(d *derive.Deps) (*string, error) {
			if derive.FetchOne(d, loops, "", "") != nil {
				return derive.FetchOne(d, second, "", ""), nil
			}
			return new("done"), nil
		})
		second = derive.Map(w.graph, "second", first, func(_ *derive.Deps, value *string) (*string, error) { return value, nil })
		w.start()
		w.expectError(errorOf(snapshot(w, second).Get("", "")), health.NotComputed, `"first" reads "second" reads "first"`)
		set(map[derive.Key]*bool{{}: nil})
		w.expect(second, text{"": "done"})
	})
}

func TestAReleaseIsNoDeleteForWhatFetchesOrFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"), pod("b/x", "2", "n2"))
		var namespaces kubestow.NamespaceSet
		w.check(namespaces.Add("a", "b"))
		pods := watch[corev1.Pod](w, w.cache(kubestow.WithNamespaces(&namespaces)))
		groups := derive.GroupBy(w.graph, "groups", pods, byNode(), count)
		second := derive.Single(w.graph, "second", func(d *derive.Deps) (*string, error) {
			if all := derive.Fetch(d, pods); len(all) > 1 {
				return new(all[1].Name), nil
			}
			return nil, nil
		})
		w.start()
		ofGroups, ofSecond := follow(w, groups), follow(w, second)
		namespaces.Remove("b")
		w.equal("changes", []string{ofGroups(), ofSecond()}, []string{"Released n2", "Released "})

		w.check(namespaces.Add("b"))
		w.equal("changes", []string{ofGroups(), ofSecond()}, []string{"Added n2", "Added "})
		w.server.Inject(stowtest.Match{Namespace: "c"}, stowtest.Delay(time.Second))
		w.check(namespaces.Add("c")) // Reads of all namespaces fail until it is listed.
		w.wait(time.Millisecond)
		namespaces.Remove("b")
		w.wait(time.Minute)
		w.equal("changes", []string{ofGroups(), ofSecond()}, []string{"Released n2", "Released "})
	})
}

func TestAFailingOutputFailsTheReadsOfItsNewLabels(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"), service("a/s1", "1"), service("a/s2", "2"))
		c := w.cache()
		nodes := derive.Map(w.graph, "nodes", watch[corev1.Pod](w, c), func(*derive.Deps, *corev1.Pod) (*string, error) {
			return nil, errors.New("broken")
		})
		routes := backends(w.graph, watch[corev1.Service](w, c), nodes)
		w.start()
		w.put(pod("a/x", "2", "n1"))
		w.expectError(errorOf(snapshot(w, routes).Get("a", "s2")), health.NotComputed, "broken")
		w.check(errorOf(snapshot(w, routes).Get("a", "s1")))
	})
}

func TestUpToDateFailsIfOneNamespaceIsBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		var namespaces kubestow.NamespaceSet
		w.check(namespaces.Add("a", "b"))
		nodes := derive.Map(w.graph, "nodes", watch[corev1.Pod](w, w.cache(kubestow.WithNamespaces(&namespaces))), nodeOf)
		w.start()
		w.server.Inject(stowtest.Match{Namespace: "b"}, stowtest.Status(403))
		w.server.CloseWatches(stowtest.Match{Namespace: "b"})
		w.put(pod("b/x", "1", "n1"))
		w.wait(time.Minute)
		w.expectError(errorOf(nodes.Snapshot(w.Context(), kubestow.UpToDate())), health.Forbidden, `"b"`)
	})
}

type fragile struct{ value *int }

func (f *fragile) Equal(other *fragile) bool { return *f.value == *other.value }

func TestAPanicInEqualCountsAsADifference(t *testing.T) {
	inWorld(t, func(w *world) {
		values, set := derive.Static(w.graph, "values", map[derive.Key]*fragile{{}: {}})
		copies := derive.Map(w.graph, "copies", values, func(_ *derive.Deps, f *fragile) (*fragile, error) { return f, nil })
		w.start()
		changes := follow(w, copies)
		set(map[derive.Key]*fragile{{}: {new(1)}})
		w.equal("changes", changes(), "Updated ")
	})
}

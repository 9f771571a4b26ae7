package derive_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	upstream "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
	"github.com/kubestow/kubestow/derive"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowcache"
	"github.com/kubestow/kubestow/stowtest"
)

// backends gives each Service the nodes of its pods.
func backends(g *derive.Graph, services *kubestow.Mirror[corev1.Service], nodes *kubestow.Mirror[string]) *kubestow.Mirror[string] {
	return derive.Map(g, "backends", services, func(d *derive.Deps, s *corev1.Service) (*string, error) {
		return join(derive.Fetch(d, nodes, kubestow.InNamespace(s.Namespace), kubestow.MatchingLabels(labels.SelectorFromSet(s.Spec.Selector)))), nil
	})
}

func byNode() *kubestow.Index[corev1.Pod] {
	return kubestow.NewIndex("node", func(p *corev1.Pod) []string { return []string{p.Spec.NodeName} })
}

func count[T any](_ *derive.Deps, members []*T) (*string, error) {
	return new(strconv.Itoa(len(members))), nil
}

func TestAChangeRecomputesOnlyWhatReadIt(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 20 {
			w.put(service(fmt.Sprint("a/s", i), fmt.Sprint(i)), service(fmt.Sprint("b/s", i), fmt.Sprint(i)))
		}
		c := w.cache()
		nodes := derive.Map(w.graph, "nodes", watch[corev1.Pod](w, c), nodeOf)
		routes := backends(w.graph, watch[corev1.Service](w, c), nodes)
		w.start()
		snapshot(w, routes)
		changes := follow(w, routes)
		annotated := pod("a/x", "2", "n1")
		annotated.Annotations = map[string]string{"unread": "yes"}
		for _, step := range []struct {
			pod        *corev1.Pod
			recomputed int
			changes    string
		}{
			{pod("a/x", "1", "n1"), 1, "Updated a/s1"},
			{pod("a/x", "2", "n1"), 2, "Updated a/s1, Updated a/s2"},
			{annotated, 0, ""},
			{pod("a/y", "unselected", "n1"), 0, ""},
			{pod("a/x", "2", ""), 1, "Updated a/s2"},
		} {
			before := recomputations(routes)
			w.put(step.pod)
			w.equal("changes", changes(), step.changes)
			w.equal("recomputations", recomputations(routes)-before, step.recomputed)
		}
	})
}

func TestAFetchRecordsKeysIndexValuesAndOwnersThatItMisses(t *testing.T) {
	inWorld(t, func(w *world) {
		pods, index := watch[corev1.Pod](w, w.cache()), byNode()
		pods.AddIndex(index)
		found := func(name string, filter kubestow.Filter) *kubestow.Mirror[string] {
			return derive.Single(w.graph, name, func(d *derive.Deps) (*string, error) { return count(d, derive.Fetch(d, pods, filter)) })
		}
		onNode, owned, withUID := found("on n1", index.Is("n1")), found("owned", kubestow.OwnedBy("owner")), found("uid", kubestow.HavingUID("uid"))
		one := derive.Single(w.graph, "one", func(d *derive.Deps) (*string, error) {
			return new(fmt.Sprint(derive.FetchOne(d, pods, "a", "x") != nil)), nil
		})
		w.start()
		w.expect(one, text{"": "false"})
		w.put(pod("a/other", "1", "n2"))
		wanted := pod("a/x", "1", "n1")
		wanted.UID, wanted.OwnerReferences = "uid", []metav1.OwnerReference{{UID: "owner"}}
		w.put(wanted)
		w.expect(one, text{"": "true"})
		for _, each := range []*kubestow.Mirror[string]{onNode, owned, withUID} {
			w.expect(each, text{"": "1"})
		}
		w.remove(wanted)
		for _, each := range []*kubestow.Mirror[string]{onNode, owned, withUID} {
			w.expect(each, text{"": "0"})
		}
		before := recomputations(onNode) + recomputations(owned) + recomputations(withUID) + recomputations(one)
		w.put(pod("a/other", "2", "n3"))
		w.equal("recomputations", recomputations(onNode)+recomputations(owned)+recomputations(withUID)+recomputations(one), before)
		w.equal("dependencies", one.Status().Derived.DependenciesOf("", ""), []string{`pods "a/x"`})
	})
}

func TestTwoPathsFromOneInputNeverMix(t *testing.T) {
	inWorld(t, func(w *world) {
		key := derive.Key{Name: "n"}
		numbers, set := derive.Static(w.graph, "numbers", map[derive.Key]*int{key: new(0)})
		var doubled *kubestow.Mirror[int] // It is added after its reader.
		difference := derive.Map(w.graph, "difference", numbers, func(d *derive.Deps, n *int) (*string, error) {
			return new(strconv.Itoa(*derive.FetchOne(d, doubled, "", "n") - 2**n)), nil
		})
		doubled = derive.Map(w.graph, "doubled", numbers, func(_ *derive.Deps, n *int) (*int, error) {
			runtime.Gosched() // So that the input moves on meanwhile.
			return new(2 * *n), nil
		})
		w.start()
		changes := follow(w, difference)
		for i := range 2000 {
			set(map[derive.Key]*int{key: &i})
			runtime.Gosched()
		}
		w.equal("changes", changes(), "")
		w.expect(difference, text{"n": "0"})
		if recomputations(difference) < 2 {
			w.Fatal("nothing was recomputed")
		}
	})
}

func TestAUnionOfClustersStaysPacked(t *testing.T) {
	inWorld(t, func(w *world) {
		other := &world{T: w.T, server: stowtest.NewServer()}
		w.Cleanup(other.server.Close)
		w.put(pod("a/x", "1", "n1"))
		other.put(pod("a/y", "1", "n2"))
		all := derive.Union(w.graph, "all", watch[corev1.Pod](w, w.cache(kubestow.WithClusterName("east"))),
			watch[corev1.Pod](other, other.cache(kubestow.WithClusterName("west"))))
		nodes := derive.Map(w.graph, "nodes", all, nodeOf)
		w.start()
		w.expect(nodes, text{"a/x": "n1", "a/y": "n2"})
		if all.Status().Decodes == 0 {
			w.Fatal("the union holds Go values")
		}
		other.put(pod("a/x", "1", "n3"))
		w.expectError(errorOf(snapshot(w, all).Get("a", "x")), health.DuplicateKey, `pods of cluster "east" "a/x"`, `pods of cluster "west" "a/x"`)
		w.remove(pod("a/x", "1", ""))
		w.expect(nodes, text{"a/x": "n3", "a/y": "n2"})
	})
}

func TestOnDemandKindsAreFetchedOnlyWhereRead(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(secret("a/read", "1"), secret("a/unread", "1"))
		secrets := w.secrets()
		value := derive.Single(w.graph, "value", func(d *derive.Deps) (*string, error) {
			return new(string(derive.FetchOne(d, secrets, "a", "read").Data["key"])), nil
		})
		w.start()
		w.expect(value, text{"": "1"})
		heal := w.server.Inject(stowtest.Match{Verb: "get"}, stowtest.Status(403))
		w.put(secret("a/read", "2"), secret("a/unread", "2"))
		w.expectError(errorOf(snapshot(w, value).Get("", "")), health.NotComputed, "grant this client get")
		heal()
		w.wait(time.Minute)
		w.expect(value, text{"": "2"})
	})
}

func TestTheInformersOfBothAdaptersAreInputs(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"), service("a/s", "1"))
		client := kubernetes.NewForConfigOrDie(w.server.Config())
		factory := informers.NewSharedInformerFactory(client, 0)
		w.Cleanup(factory.Shutdown)
		pods, err := derive.FromInformer[corev1.Pod](w.graph, factory.Core().V1().Pods().Informer())
		w.check(err)
		managers, err := stowcache.New(w.server.Config(), cache.Options{})
		w.check(err)
		informer, err := managers.GetInformer(w.Context(), &corev1.Service{})
		w.check(err)
		services, err := derive.FromInformer[corev1.Service](w.graph, informer)
		w.check(err)
		routes := backends(w.graph, services, derive.Map(w.graph, "nodes", pods, nodeOf))
		w.start()
		w.equal("the state before the informers start", routes.Status().State, health.Syncing)
		factory.Start(w.Context().Done())
		go func() { _ = managers.Start(w.Context()) }()
		w.expect(routes, text{"a/s": "n1"})
		w.put(pod("a/y", "1", "n2"))
		w.expect(routes, text{"a/s": "n1,n2"})

		if errorOf(derive.FromInformer[corev1.Node](w.graph, informer)) == nil ||
			errorOf(derive.FromInformer[corev1.Pod](w.graph, upstream.NewSharedInformerFactory(client, 0).Core().V1().Pods().Informer())) == nil {
			w.Fatal("another type or another library's informer was taken")
		}
	})
}

func TestAControllerWatchesAnIndexedCollection(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := derive.Map(w.graph, "nodes", watch[corev1.Pod](w, w.cache()), nodeOf)
		byValue := kubestow.NewIndex("value", func(node *string) []string { return []string{*node} })
		nodes.AddIndex(byValue)
		reconciled := make(chan controller.Key, 1)
		c, err := controller.New("nodes", func(_ context.Context, key controller.Key) (controller.Result, error) {
			reconciled <- key
			return controller.Result{}, nil
		})
		w.check(err)
		controller.Watch(w.Context(), c, nodes, controller.Self)
		go func() { _ = c.Run(w.Context()) }()
		w.start()
		w.put(pod("a/unscheduled", "1", ""), pod("a/x", "1", "n1"))
		w.equal("the key", <-reconciled, controller.Key{Namespace: "a", Name: "x"})
		found, err := contentsOf(snapshot(w, nodes), byValue.Is("n1"))
		w.check(err)
		w.equal("by index", found, text{"a/x": "n1"})
	})
}

func TestUpToDateWaitsForTheServerAndTheGraph(t *testing.T) {
	inWorld(t, func(w *world) {
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.DelayEvents(time.Second))
		nodes := derive.Map(w.graph, "nodes", watch[corev1.Pod](w, w.cache()), func(d *derive.Deps, p *corev1.Pod) (*string, error) {
			time.Sleep(time.Second)
			return nodeOf(d, p)
		})
		w.start()
		w.wait(time.Minute)
		w.put(pod("a/x", "1", "n1"))
		w.expect(nodes, text{})
		snap, err := nodes.Snapshot(w.Context(), kubestow.UpToDate())
		w.check(err)
		w.equal("outputs", snap.Len(), 1)
	})
}

func TestAGraphLeavesNothingBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1", "n1"))
		pods, captured := watch[corev1.Pod](w, w.cache()), new([64]byte)
		held := weak.Make(captured)
		enabled, set := derive.Static(w.graph, "enabled", map[derive.Key]*bool{{}: new(true)})
		counted := derive.Single(w.graph, "counted", func(p *[64]byte) func(*derive.Deps) (*string, error) {
			return func(d *derive.Deps) (*string, error) {
				if runtime.KeepAlive(p); derive.FetchOne(d, enabled, "", "") == nil {
					return nil, nil
				}
				return count(d, derive.Fetch(d, pods))
			}
		}(captured))
		w.start()
		for _, on := range []*bool{nil, new(true)} {
			set(map[derive.Key]*bool{{}: on})
			synctest.Wait()
			w.equal("whether pods have a subscriber", len(pods.Status().Subscribers) == 1, on != nil)
		}
		w.stop()
		<-counted.Done()
		runtime.GC()
		w.equal("subscribers", len(pods.Status().Subscribers), 0)
		w.equal("whether the function is freed", held.Value() == nil, true)
		w.expectError(errorOf(counted.Snapshot(w.Context())), health.Closed)
	})
}

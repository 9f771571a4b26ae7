package informers_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clientgo "k8s.io/client-go/informers"
	corev1informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/informers"
)

// A history holds a handler's events by key, since a relist has no order among keys.
type history struct {
	// lenient turns client-go's events into what Quiet and Identity promise.
	lenient bool
	mu      sync.Mutex
	byKey   map[string][]string
}

func (h *history) note(event string, object any) {
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		event, object = event+" of a tombstone", tombstone.Obj
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byKey[key] = append(h.byKey[key], fmt.Sprint(event, " ", describe(object), " at ", object.(*corev1.Pod).ResourceVersion))
}

func (h *history) OnAdd(object any, initial bool) {
	h.note(fmt.Sprint("add, initial ", initial), object)
}

func (h *history) OnDelete(object any) { h.note("delete", object) }

func (h *history) OnUpdate(old, current any) {
	switch from, to := old.(*corev1.Pod), current.(*corev1.Pod); {
	case h.lenient && from.UID != to.UID:
		h.OnDelete(from)
		h.OnAdd(to, false)
	case !h.lenient || from.ResourceVersion != to.ResourceVersion:
		h.note("update from "+from.ResourceVersion, to)
	}
}

type contender struct {
	pods      corev1informers.PodInformer
	lenient   bool
	histories []map[string][]string
}

func (c *contender) addHandler(w *world) {
	h := &history{lenient: c.lenient, byKey: map[string][]string{}}
	c.histories = append(c.histories, h.byKey)
	w.check(errorOf(c.pods.Informer().AddEventHandler(h)))
}

func (c *contender) read(w *world, probe *corev1.Pod) map[string]any {
	results := map[string]any{"events": c.histories, "indexer": readAll(c.pods.Informer().GetIndexer(), probe)}
	for _, text := range []string{"", "app=1", "app!=1", "app in (0,2)", "app,!other"} {
		selector, err := labels.Parse(text)
		w.check(err)
		results["all "+text] = listed(c.pods.Lister().List(selector))
		results["in a "+text] = listed(c.pods.Lister().Pods("a").List(selector))
	}
	results["nothing"] = listed(c.pods.Lister().List(labels.Nothing()))
	results["get"], results["get's error"] = c.pods.Lister().Pods(probe.Namespace).Get(probe.Name)
	all, err := c.pods.Lister().List(labels.Everything())
	w.check(err)
	slices.SortFunc(all, func(a, b *corev1.Pod) int { return strings.Compare(describe(a), describe(b)) })
	results["objects"] = all
	return results
}

func TestTheSameHistoryGivesWhatClientGoGives(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { inWorld(t, func(w *world) { compareWithClientGo(w, seed) }) })
	}
}

func compareWithClientGo(w *world, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	write := func(count int) {
		for range count {
			if p := randomPod(random, "a", "b"); random.IntN(3) > 0 {
				w.put(p)
			} else if err := w.server.Delete(p); !apierrors.IsNotFound(err) {
				w.check(err)
			}
		}
	}
	write(5)

	namespace := []string{"", "a"}[seed&1]
	tweak := func(o *metav1.ListOptions) { o.LabelSelector = []string{"", "app!=2"}[seed>>1&1] }
	transform := []cache.TransformFunc{nil, func(object any) (any, error) {
		object.(*corev1.Pod).Spec.NodeName = "transformed"
		return object, nil
	}}[seed>>2&1]
	ours := &contender{pods: w.factory(informers.WithNamespace(namespace), informers.WithTweakListOptions(tweak),
		informers.WithTransform(transform)).Core().V1().Pods()}
	theirs := &contender{lenient: true, pods: clientgo.NewSharedInformerFactoryWithOptions(w.client, 0,
		clientgo.WithNamespace(namespace), clientgo.WithTweakListOptions(tweak), clientgo.WithTransform(transform)).Core().V1().Pods()}
	for _, c := range []*contender{ours, theirs} {
		c.addHandler(w)
		w.check(c.pods.Informer().AddIndexers(cache.Indexers{"app": byApp}))
		w.run(c.pods.Informer())
	}

	for step := range 20 {
		if random.IntN(4) == 0 {
			w.unseen(func() { write(8) })
		} else {
			write(3)
		}
		w.wait(0)
		for _, c := range []*contender{ours, theirs} {
			if step == 10 {
				c.addHandler(w)
				w.check(c.pods.Informer().AddIndexers(cache.Indexers{"both": byAppAndName}))
				w.wait(0)
			}
		}
		probe := randomPod(random, "a", "b")
		w.equal(fmt.Sprint("step ", step), ours.read(w, probe), theirs.read(w, probe))
	}
}

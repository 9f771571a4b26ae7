package informers_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

func TestHandlersAreToldTheDifferenceWhenANamespaceReturns(t *testing.T) {
	inWorld(t, func(w *world) {
		label := func(app string) {
			w.put(&corev1.Namespace{ObjectMeta: pod("/a", app).ObjectMeta})
			w.wait(10 * time.Second)
		}
		label("ours")
		w.put(pod("a/changed", "1"), pod("a/deleted", "1"), pod("a/recreated", "1"))
		informer := w.factory(informers.WithOptions(kubestow.WithNamespaceSelector(app("ours")))).Core().V1().Pods().Informer()
		events, _ := w.record(informer)
		w.run(informer)
		events.take()

		label("theirs")
		w.remove(pod("a/deleted", ""), pod("a/recreated", ""))
		w.put(pod("a/changed", "2"), pod("a/new", "2"), pod("a/recreated", "2"))
		w.equal("events while it is away", events.take(), "")
		late, _ := w.record(informer)
		label("ours")
		w.equal("events", events.take(), "update a/changed=1 to a/changed=2; initial a/new=2; "+
			"delete a/recreated=1; initial a/recreated=2; delete tombstone a/deleted=1")
		w.equal("a later handler's events", late.take(), "initial a/changed=2; initial a/new=2; initial a/recreated=2")
	})
}

func TestHandlersAreToldTheDifferenceWhenALargeNamespaceReturns(t *testing.T) {
	inWorld(t, func(w *world) {
		const count = 90
		random := rand.NewChaCha8([32]byte{})
		secret := func(i int) *corev1.Secret {
			value := make([]byte, 1<<20)
			_, _ = random.Read(value)
			return &corev1.Secret{ObjectMeta: pod(fmt.Sprint("a/", i), "owner").ObjectMeta, Data: map[string][]byte{"key": value}}
		}
		for i := range count {
			w.put(secret(i))
		}
		var namespaces kubestow.NamespaceSet
		w.check(namespaces.Add("a"))
		informer := w.factory(informers.WithOptions(kubestow.WithNamespaces(&namespaces))).Core().V1().Secrets().Informer()
		var known sync.Map
		learn := func(object any) {
			if s := object.(*corev1.Secret); s.Data != nil {
				known.Store(s.Name, s.ResourceVersion)
			}
		}
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: learn,
			UpdateFunc: func(old, object any) {
				if learn(object); old.(*corev1.Secret).Data == nil {
					w.Error("the old state of an update has no data")
				}
			},
			DeleteFunc: func(object any) {
				if s := object.(cache.DeletedFinalStateUnknown).Obj.(*corev1.Secret); s.Labels["app"] == "owner" {
					known.Delete(s.Name)
				}
			},
		})
		w.check(err)
		w.run(informer)
		w.wait(time.Second)

		namespaces.Remove("a")
		w.wait(time.Second)
		for i := 0; i < count; i += 3 {
			w.remove(&corev1.Secret{ObjectMeta: pod(fmt.Sprint("a/", i), "").ObjectMeta})
			w.put(secret(i + 1))
		}
		w.check(namespaces.Add("a"))
		w.wait(time.Second)
		got, want := map[any]any{}, map[any]any{}
		maps.Insert(got, known.Range)
		for _, object := range informer.GetStore().List() {
			want[object.(*corev1.Secret).Name] = object.(*corev1.Secret).ResourceVersion
		}
		w.equal("Secrets in the store", len(want), count*2/3)
		w.equal("the versions that the handler knows", got, want)
	})
}

// failOnBad makes the pods whose app is "bad" unreadable.
func failOnBad() informers.SharedInformerOption {
	return informers.WithTransform(func(object any) (any, error) {
		if object.(*corev1.Pod).Labels["app"] == "bad" {
			return nil, errors.New("on purpose")
		}
		return object, nil
	})
}

func TestAnObjectThatReturnsUnreadableIsDeletedWhenItGoes(t *testing.T) {
	for name, remove := range map[string]func(*world){
		"by an event": func(w *world) { w.remove(pod("a/x", "")) },
		"in a gap":    func(w *world) { w.unseen(func() { w.remove(pod("a/x", "")) }) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(pod("a/x", "1"))
				var set kubestow.NamespaceSet
				w.check(set.Add("a"))
				informer := w.factory(failOnBad(), informers.WithOptions(kubestow.WithNamespaces(&set))).Core().V1().Pods().Informer()
				events, _ := w.record(informer)
				w.run(informer)
				set.Remove("a")
				w.put(pod("a/x", "bad"))
				w.check(set.Add("a"))
				w.wait(time.Second)
				w.unseen(func() {})
				w.equal("events while it is unreadable", events.take(), "initial a/x=1")
				remove(w)
				w.equal("events", events.take(), "delete tombstone a/x=1")
			})
		})
	}
}

func TestAGeneratedListerNeverTakesAMissingNamespaceForEmpty(t *testing.T) {
	for name, indexers := range map[string]cache.Indexers{
		"client-go's namespace index": {cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		"the program's own":           {cache.NamespaceIndex: func(o any) ([]string, error) { return cache.MetaNamespaceIndexFunc(o) }}, //nolint:gocritic // It must not be the very function.
		"none":                        nil,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(pod("a/x", "1"), pod("forbidden/x", "1"), pod("other/x", "1"))
				var set kubestow.NamespaceSet
				w.check(set.Add("a"))
				informer, err := informers.NewInformer(w.client, &corev1.Pod{}, 0, indexers, w.logging(), informers.WithOptions(kubestow.WithNamespaces(&set)))
				w.check(err)
				w.run(informer)
				lister := corelisters.NewPodLister(informer.GetIndexer())
				expectRefused := func(namespace string) {
					w.Helper()
					if pods, err := lister.Pods(namespace).List(labels.Everything()); err == nil {
						w.Fatalf("%s lists as %v", namespace, pods)
					}
				}
				expectRefused("other")

				heal := w.server.Inject(stowtest.Match{Namespace: "forbidden"}, stowtest.Status(http.StatusForbidden))
				w.check(set.Add("forbidden"))
				w.equal("synced at once", informer.HasSynced(), false)
				expectRefused("forbidden")
				w.equal("a namespace beside it", listed(lister.Pods("a").List(labels.Everything())), "a/x=1")
				var all journal
				go func() { all.add(listed(lister.List(labels.Everything()))) }()
				w.wait(time.Hour)
				w.equal("synced, and the list of all", []any{informer.HasSynced(), all.take()}, []any{false, ""})

				heal()
				w.wait(time.Minute)
				w.equal("synced, and the list of all", []any{informer.HasSynced(), all.take()}, []any{true, "a/x=1 forbidden/x=1"})
			})
		})
	}
}

func TestAListThatWaitsForANamespaceEndsWithIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1"))
		w.server.Inject(stowtest.Match{Namespace: "forbidden"}, stowtest.Status(http.StatusForbidden))
		var set kubestow.NamespaceSet
		w.check(set.Add("a"))
		informer := w.factory(informers.WithOptions(kubestow.WithNamespaces(&set))).Core().V1().Pods().Informer()
		w.run(informer)
		for _, end := range []func(){func() { set.Remove("forbidden") }, w.stop} {
			w.check(set.Add("forbidden"))
			var all journal
			go func() { all.add(listed(informer.GetStore().List(), nil)) }()
			w.wait(time.Minute)
			end()
			w.wait(0)
			w.equal("the list", all.take(), "a/x=1")
		}
	})
}

package informers_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/informers"
)

func byAppAndName(object any) ([]string, error) {
	p := object.(*corev1.Pod)
	return []string{p.Labels["app"], p.Name, p.Name}, nil
}

// readAll describes the result of every read that an indexer has.
func readAll(indexer cache.Indexer, probe *corev1.Pod) map[string]string {
	sorted := func(values []string) string { return fmt.Sprint(slices.Sorted(slices.Values(values))) }
	object, exists, err := indexer.Get(probe)
	results := map[string]string{
		"Get": fmt.Sprint(describe(object), exists, err), "List": listed(indexer.List(), nil), "ListKeys": sorted(indexer.ListKeys()),
		"GetIndexers": sorted(slices.Collect(maps.Keys(indexer.GetIndexers()))),
	}
	for _, name := range []string{cache.NamespaceIndex, "app", "both", "missing"} {
		results["Index "+name] = listed(indexer.Index(name, probe))
		results["ListIndexFuncValues "+name] = sorted(indexer.ListIndexFuncValues(name))
		for _, value := range []string{"", "a", "b", "0", "1", probe.Name} {
			results["ByIndex "+name+" "+value] = listed(indexer.ByIndex(name, value))
			results["IndexKeys "+name+" "+value] = fmt.Sprint(indexer.IndexKeys(name, value))
		}
	}
	return results
}

func randomPod(random *rand.Rand, namespaces ...string) *corev1.Pod {
	return pod(fmt.Sprintf("%s/p%d", namespaces[random.IntN(len(namespaces))], random.IntN(4)), strconv.Itoa(random.IntN(3)))
}

func startingIndexers() cache.Indexers {
	return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc, "app": byApp}
}

func TestIndexerEqualsClientGos(t *testing.T) {
	inWorld(t, func(w *world) {
		key := func(object any) (string, error) {
			return object.(*corev1.Pod).Name + "@" + object.(*corev1.Pod).Namespace, nil
		}
		for seed := range uint64(10) {
			random := rand.New(rand.NewPCG(seed, 0))
			ours, theirs := informers.NewIndexer(key, startingIndexers(), w.logging()), cache.NewIndexer(key, startingIndexers())
			for step := range 60 {
				p, other := randomPod(random, "", "a", "b"), randomPod(random, "a")
				p.ResourceVersion = strconv.Itoa(step)
				write := []func(cache.Indexer) error{
					func(s cache.Indexer) error { return s.Add(p) },
					func(s cache.Indexer) error { return s.Add(p) },
					func(s cache.Indexer) error { return s.Update(p) },
					func(s cache.Indexer) error { return s.Delete(p) },
					func(s cache.Indexer) error { return s.Replace([]any{p, other}, "list") },
					func(s cache.Indexer) error { s.Bookmark("bookmark"); return s.Resync() },
					func(s cache.Indexer) error { return s.AddIndexers(cache.Indexers{"both": byAppAndName}) },
					func(s cache.Indexer) error { return s.AddIndexers(cache.Indexers{"missing": byApp, "app": byApp}) },
				}[random.IntN(8)]
				at := fmt.Sprintf("seed %d, step %d", seed, step)
				w.equal(at, write(ours) == nil, write(theirs) == nil)
				w.equal(at, readAll(ours, other), readAll(theirs, other))
				w.equal(at, ours.LastStoreSyncResourceVersion(), theirs.LastStoreSyncResourceVersion())
			}
		}
	})
}

func TestAStoreHoldsAnyValueAndSaysThatItSavesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		errNoKey := errors.New("no key")
		store := informers.NewStore(func(object any) (string, error) {
			if number, ok := object.(int); ok {
				return strconv.Itoa(number % 10), nil
			}
			return "", errNoKey
		}, w.logging(), informers.WithTransform(func(object any) (any, error) { return -object.(int), nil }))
		w.check(errors.Join(store.Add(1), store.Add(2), store.Update(11)))
		w.equal("values", store.List(), []any{-11, -2})
		_, _, getErr := store.Get("text")
		for _, err := range []error{store.Add("text"), store.Delete("text"), store.Replace([]any{3, "text"}, ""), getErr} {
			w.equal("a key error", errors.Is(err, errNoKey), true)
		}
		w.equal("keys", store.ListKeys(), []string{"1", "2"})
		w.expectText(w.status(store).Unpacked, "Go values")
		w.expectText(w.logged.take(), "unpacked")
	})
}

func TestAStoreHoldsACyclicValue(t *testing.T) {
	inWorld(t, func(w *world) {
		type ring struct{ Previous, Next *ring }
		value := &ring{}
		value.Previous, value.Next = value, value
		store := informers.NewStore(func(any) (string, error) { return "only", nil }, w.logging())
		w.check(store.Add(value))
		w.equal("the same value", store.List()[0] == any(value), true)
	})
}

func TestAFailingIndexFunctionPanicsAndChangesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		failing := cache.Indexers{"bad": func(any) ([]string, error) { return nil, errors.New("no good") }}
		indexer := informers.NewIndexer(cache.MetaNamespaceKeyFunc, failing, w.logging())
		w.expectText(panicOf(func() { w.check(indexer.Add(pod("a/x", "1"))) }), `unable to calculate an index entry for key "a/x" on index "bad": no good`)
		w.expectText(errorOf(indexer.Index("bad", pod("a/x", "1"))), "no good")
		w.equal("keys", indexer.ListKeys(), []string{})
	})
}

func TestClientGosReflectorFillsAStore(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1"), pod("a/y", "1"))
		store := informers.NewStore(func(object any) (string, error) { return object.(*corev1.Pod).Name, nil }, w.logging())
		source := cache.NewListWatchFromClient(w.client.CoreV1().RESTClient(), "pods", "", fields.Everything())
		go cache.NewReflector(source, &corev1.Pod{}, store, 0).RunWithContext(w.ctx)
		w.wait(0)
		w.put(pod("a/z", "1"))
		w.remove(pod("a/x", ""))
		w.equal("keys", store.ListKeys(), []string{"y", "z"})
	})
}

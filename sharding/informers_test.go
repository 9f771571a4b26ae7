package sharding_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

func (r *rig) factory(p *replica, options ...informers.SharedInformerOption) informers.Factory {
	r.Helper()
	factory, err := informers.New(kubernetes.NewForConfigOrDie(r.server.Config()), 0, append(options, informers.WithOptions(p.CacheOption()))...)
	r.must(err)
	r.Cleanup(factory.Shutdown)
	return factory
}

func TestBehindInformers(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a := r.start()
		factory := r.factory(a)
		var events tally[string]
		pods := factory.Core().V1().Pods()
		_, err := pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { events.add("add") }, DeleteFunc: func(any) { events.add("delete") },
		})
		r.must(err)
		r.must(pods.Informer().AddIndexers(cache.Indexers{"node": func(pod any) ([]string, error) {
			return []string{pod.(*corev1.Pod).Spec.NodeName}, nil
		}}))
		factory.Start(r.Context().Done())
		get := func(namespace, name string) (*corev1.Pod, error) { return pods.Lister().Pods(namespace).Get(name) }

		pass(settling)
		r.expectShare(a, get, "first")
		b := r.join()
		held := r.expectShare(a, get, "first")
		_, listErr := pods.Lister().List(labels.Everything())
		_, indexErr := pods.Informer().GetIndexer().ByIndex("node", "first")
		if own := pods.Informer().GetStore().List(); len(own) != held || health.CauseOf(listErr) != health.NotHeld || health.CauseOf(indexErr) != health.NotHeld {
			r.Errorf("across namespaces, the store has %d pods of %d, the lister gave %v and the index %v", len(own), held, listErr, indexErr)
		}
		r.must(b.stop())
		pass(settling)
		r.expectShare(a, get, "first")
		if got := events.take(); !maps.Equal(got, map[string]int{"add": 2*len(r.keys) - held}) || held == len(r.keys) {
			r.Errorf("with %d pods kept throughout, the handler got %v", held, got)
		}
	})
}

func TestInformersHoldClusterScopedKindsWhole(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.must(r.server.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}))
		a, _ := r.join(), r.join()
		typed := r.factory(a)
		dynamic, err := informers.NewDynamicFactory(r.server.Config(), 0, informers.WithOptions(a.CacheOption()))
		r.must(err)
		r.Cleanup(dynamic.Shutdown)
		stores := map[string]cache.Store{
			"typed":   typed.Core().V1().Nodes().Informer().GetStore(),
			"dynamic": dynamic.ForResource(corev1.SchemeGroupVersion.WithResource("nodes")).Informer().GetStore(),
		}
		typed.Start(r.Context().Done())
		dynamic.Start(r.Context().Done())
		pass(time.Second)
		for name, store := range stores {
			if _, exists, err := store.GetByKey("node"); !exists || err != nil {
				r.Errorf("the %s informer lacks the node: %v", name, err)
			}
		}
	})
}

// A generated lister swallows the store's error, and would report an empty namespace.
func TestAdmitWaitsUntilAGainedShardIsListed(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		a, b := r.join(), r.join()
		factory := r.factory(a)
		generated := corev1listers.NewPodLister(factory.Core().V1().Pods().Informer().GetIndexer())
		factory.Start(r.Context().Done())
		factory.WaitForCacheSync(r.Context().Done())
		kept, gained := r.keys[slices.IndexFunc(r.keys, a.owns)], r.keys[slices.IndexFunc(r.keys, b.owns)]
		heal := r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Status(503))
		r.must(b.stop())
		pass(settling)
		time.AfterFunc(time.Minute, heal)

		admit := func(ctx context.Context, key types.NamespacedName) context.Context {
			r.Helper()
			work, done, ok := a.Admit(ctx, key)
			if !ok {
				r.Fatalf("%s was refused", key)
			}
			r.Cleanup(done)
			return work
		}
		start := time.Now()
		if admit(r.Context(), kept); time.Since(start) > 0 {
			r.Errorf("a key that was held all along waited for %v", time.Since(start))
		}
		hurried, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if admit(hurried, gained).Err() == nil {
			r.Error("a caller who cannot wait was let in early")
		}
		admit(r.Context(), gained)
		if pods, err := generated.Pods(gained.Namespace).List(labels.Everything()); len(pods) != 1 {
			r.Errorf("the admitted namespace has %d pods, %v", len(pods), err)
		}
	})
}

func TestAdmitGivesUpOnAShardThatGoesWhileItWaits(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		a := r.start()
		watch[corev1.Pod](r, a)
		r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Status(503))
		pass(settling)
		time.AfterFunc(time.Minute, a.cancel)
		if _, done, ok := a.Admit(r.Context(), r.keys[0]); ok {
			done()
			r.Error("it admitted a key whose shard was never listed")
		}
		r.must(a.wait())
	})
}

func TestATweakWithAShardSelectorOfItsOwn(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		a := r.start()
		factory := r.factory(a, informers.WithTweakListOptions(func(options *metav1.ListOptions) {
			options.ShardSelector = "shardRange(object.metadata.uid, '0x0000000000000000', '0x10000000000000000')"
		}))
		store := factory.Core().V1().Pods().Informer().GetStore()
		// Without this, a loop of lists would keep fake time from passing.
		r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Delay(time.Second))
		factory.Start(r.Context().Done())
		pass(time.Minute)
		if lists := r.server.Requests(stowtest.Match{Verb: "list", Resource: "pods"}); len(lists) > 2 || len(store.ListKeys()) != len(r.keys) {
			r.Errorf("after %d lists it has %d pods", len(lists), len(store.ListKeys()))
		}
	})
}

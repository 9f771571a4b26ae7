package sharding_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

func TestHandlersAreToldTheDifferenceWhenAShardReturns(t *testing.T) {
	onBothServers(t, func(r *rig) {
		a := r.join()
		factory := r.factory(a)
		var events tally[string]
		informer := factory.Core().V1().Pods().Informer()
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
			AddFunc:    func(_ any, initial bool) { events.add(fmt.Sprint("add, initial ", initial)) },
			UpdateFunc: func(_, _ any) { events.add("update") },
			DeleteFunc: func(any) { events.add("delete") },
		})
		r.must(err)
		factory.Start(r.Context().Done())
		events.take()

		b := r.join()
		moved := slices.DeleteFunc(slices.Clone(r.keys), a.owns)
		r.must(r.server.Delete(&corev1.Pod{ObjectMeta: metaOf(moved[0])}))
		if got := events.take(); len(got) > 0 {
			r.Errorf("at the release, the handler got %v", got)
		}
		if pods, err := corev1listers.NewPodLister(informer.GetIndexer()).Pods(moved[1].Namespace).List(labels.Everything()); err == nil {
			r.Errorf("a generated lister has %d pods in the other replica's namespace", len(pods))
		}
		r.must(b.stop())
		pass(settling)
		want := map[string]int{"delete": 1, "update": len(moved) - 1, "add, initial true": len(moved) - 1}
		if got := events.take(); !maps.Equal(got, want) {
			r.Errorf("at the return, the handler got %v, want %v", got, want)
		}
	})
}

func TestAListOfOwnShardsHidesNothingElse(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		a, b := r.join(), r.join()
		refuse := func(pod *corev1.Pod) error {
			if pod.Spec.NodeName == "bad" {
				return errors.New("on purpose")
			}
			return nil
		}
		native, err := kubestow.New(r.server.Config(), a.CacheOption())
		r.must(err)
		r.Cleanup(native.Close)
		mirror, err := kubestow.Watch[corev1.Pod](r.Context(), native, kubestow.Transformed("refuse", refuse))
		r.must(err)
		factory := r.factory(a, informers.WithOptions(kubestow.WithOwnShardsListed()),
			informers.WithTransform(func(pod any) (any, error) { return pod, refuse(pod.(*corev1.Pod)) }))
		lister := factory.Core().V1().Pods().Lister()
		factory.Start(r.Context().Done())
		expect := func(count int, cause health.Cause) {
			r.Helper()
			pass(settling)
			snapshot, err := mirror.Snapshot(r.Context())
			r.must(err)
			refs, err := snapshot.Refs(kubestow.OwnShards())
			if health.CauseOf(err) != cause || err == nil && len(slices.Collect(refs)) != count {
				r.Errorf("the native list gave %v, want %d pods or the cause %q", err, count, cause)
			}
			if pods, err := lister.List(labels.Everything()); health.CauseOf(err) != cause || len(pods) != count {
				r.Errorf("the lister gave %d pods and %v, want %d or the cause %q", len(pods), err, count, cause)
			}
		}
		own := slices.DeleteFunc(slices.Clone(r.keys), b.owns)
		expect(len(own), "")

		r.must(r.server.Put(&corev1.Pod{ObjectMeta: metaOf(own[0]), Spec: corev1.PodSpec{NodeName: "bad"}}))
		expect(0, health.Unreadable)
		r.putPods("repaired")
		heal := r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Status(403))
		r.must(b.stop())
		expect(0, health.Forbidden)
		heal()
		expect(len(r.keys), "")
	})
}

func TestAGeneratedListerNeverPassesSomeShardsForAll(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.must(r.server.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}))
		a, b := r.join(), r.join()
		plain, own := r.factory(a), r.factory(a, informers.WithOptions(kubestow.WithOwnShardsListed()))
		allPods := corev1listers.NewPodLister(plain.Core().V1().Pods().Informer().GetIndexer())
		nodes := corev1listers.NewNodeLister(plain.Core().V1().Nodes().Informer().GetIndexer())
		ownPods := corev1listers.NewPodLister(own.Core().V1().Pods().Informer().GetIndexer())
		plain.Start(r.Context().Done())
		own.Start(r.Context().Done())
		pass(settling)

		want := len(slices.DeleteFunc(slices.Clone(r.keys), b.owns))
		if pods, err := ownPods.List(labels.Everything()); len(pods) != want {
			r.Errorf("a list of its own shards has %d pods of %d, and %v", len(pods), want, err)
		}
		if found, err := nodes.List(labels.Everything()); len(found) != 1 {
			r.Errorf("a list of an unsharded kind has %d objects, and %v", len(found), err)
		}
		defer func() {
			if refusal := fmt.Sprint(recover()); !strings.Contains(refusal, "WithOwnShardsListed") {
				r.Errorf("a list of all namespaces was refused with %s", refusal)
			}
		}()
		_, _ = allPods.List(labels.Everything())
	})
}

func TestASlowIndexDelaysNoAdmissionToAShardThatIsListed(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		a, b := r.join(), r.join()
		kept := r.keys[slices.IndexFunc(r.keys, a.owns)]
		slow := r.keys[slices.IndexFunc(r.keys, b.owns)]
		indexing, finish := make(chan struct{}), make(chan struct{})
		watch[corev1.Pod](r, a).AddIndex(kubestow.NewIndex("slow", func(pod *corev1.Pod) []string {
			if pod.Namespace == slow.Namespace {
				close(indexing)
				<-finish
			}
			return nil
		}))
		r.must(b.stop())
		<-indexing
		defer close(finish)

		// Fake time stands still while anyone waits for a lock, so that would hang the test.
		start := time.Now()
		work, done, ok := a.Admit(r.Context(), kept)
		if !ok {
			r.Fatal("it was refused")
		}
		defer done()
		if work.Err() != nil || time.Since(start) > 0 {
			r.Errorf("it was admitted after %s, with %v", time.Since(start), work.Err())
		}
	})
}

func TestOnlyTheReadsThatCoverAGainedShardWaitForIt(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		a, b := r.join(), r.join()
		mirror, kept := watch[corev1.Pod](r, a), r.keys[slices.IndexFunc(r.keys, a.owns)]
		r.server.Inject(stowtest.Match{Verb: "list", Resource: "pods"}, stowtest.Delay(2*settling))
		r.must(b.stop())
		pass(settling)

		start := time.Now()
		snapshot, err := mirror.Snapshot(r.Context())
		r.must(err)
		if _, err := snapshot.Get(kept.Namespace, kept.Name); err != nil || time.Since(start) > 0 {
			r.Errorf("a read in a shard that stayed gave %v after %s", err, time.Since(start))
		}
		refs, err := snapshot.Refs(kubestow.OwnShards())
		r.must(err)
		if count := len(slices.Collect(refs)); count != len(r.keys) || snapshot.Len() != count || time.Since(start) == 0 {
			r.Errorf("after %s, it lists %d pods and counts %d, want %d", time.Since(start), count, snapshot.Len(), len(r.keys))
		}
	})
}

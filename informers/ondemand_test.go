package informers_test

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

func podsOnDemand() informers.SharedInformerOption {
	return informers.WithOptions(kubestow.WithOnDemand(corev1.Resource("pods")))
}

func TestOnDemandGivesHandlersMetadataAndListersWholeObjects(t *testing.T) {
	scheduled := pod("a/x", "1")
	scheduled.Spec.NodeName = "node"
	for _, isFake := range []bool{false, true} {
		inWorld(t, func(w *world) {
			if w.put(scheduled, pod("a/y", "2")); isFake {
				w.client = fake.NewClientset(scheduled, pod("a/y", "2"))
			}
			factory := w.factory(podsOnDemand())
			pods := factory.Core().V1().Pods()
			w.expectText(errorOf(pods.Informer().AddEventHandler(&journal{})), "informers.OnMetadata")
			w.expectText(pods.Informer().AddIndexers(cache.Indexers{"app": byApp}), "on demand")
			var events journal
			w.check(errorOf(pods.Informer().AddEventHandler(informers.OnMetadata(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
				events.add(describe(object.(*metav1.PartialObjectMetadata)))
			}}))))
			w.start(factory)
			w.equal("events", events.take(), "a/x=1; a/y=2")
			w.equal("keys", pods.Informer().GetStore().ListKeys(), []string{"a/x", "a/y"})
			w.equal("NotFound", apierrors.IsNotFound(errorOf(pods.Lister().Pods("a").Get("z"))), true)
			found, err := pods.Lister().List(app("1"))
			w.check(err)
			got, err := pods.Lister().Pods("a").Get("x")
			w.check(err)
			w.equal("nodes", []string{found[0].Spec.NodeName, got.Spec.NodeName}, []string{"node", "node"})
			w.equal("one get", len(w.server.Requests(stowtest.Match{Verb: "get", Resource: "pods"})) == 1, !isFake)
		})
	}
}

func TestAFailedFetchNeverPassesForAnEmptyList(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1"))
		factory := w.factory(podsOnDemand())
		pods := factory.Core().V1().Pods()
		generated := listers.NewPodLister(pods.Informer().GetIndexer())
		w.start(factory)
		heal := w.server.Inject(stowtest.Match{Verb: "get"}, stowtest.Status(http.StatusForbidden))
		w.expectText(errorOf(pods.Lister().List(labels.Everything())), "grant this client get")
		w.equal("a generated lister fails", errorOf(generated.Pods("a").List(labels.Everything())) != nil, true)
		time.AfterFunc(time.Minute, heal)
		w.equal("a list that cannot fail", listed(generated.List(labels.Everything())), "a/x=1")
	})
}

func TestTheLargestListOnDemandCountsWholeObjects(t *testing.T) {
	inWorld(t, func(w *world) {
		const size = 100 << 10
		for _, name := range []string{"x", "y"} {
			w.put(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}, Data: map[string][]byte{"key": make([]byte, size)}})
		}
		factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(w.server.Config()), 0,
			informers.WithOptions(kubestow.WithOnDemand(corev1.Resource("secrets"))))
		secrets := factory.Core().V1().Secrets()
		lister := secrets.Lister()
		w.start(factory)
		w.check(errorOf(lister.List(labels.Everything())))
		w.equal("the list in units of an object's data", w.status(secrets.Informer()).LargestList.Bytes/size, int64(2))
	})
}

package informers_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgo "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

// unstreamed is how a program keeps client-go from asking its ListerWatcher for a streaming list.
type unstreamed struct{ *cache.ListWatch }

func (unstreamed) IsWatchListSemanticsUnSupported() bool { return true }

// rebuilt lists the pods of some namespaces into a new list, which has no continue token.
func (w *world) rebuilt(keepEvery int, namespaces ...string) *cache.ListWatch {
	return &cache.ListWatch{
		WatchFuncWithContext: w.client.CoreV1().Pods("").Watch,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			all := &corev1.PodList{}
			for _, namespace := range namespaces {
				list, err := w.client.CoreV1().Pods(namespace).List(ctx, options)
				if err != nil {
					return nil, err
				}
				for i := 0; i < len(list.Items); i += keepEvery {
					all.Items = append(all.Items, list.Items[i])
				}
				all.ResourceVersion = list.ResourceVersion
			}
			return all, nil
		},
	}
}

func TestAListerWatcherThatDropsTheContinueTokenLosesNoObjects(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 510 {
			w.check(w.server.Put(pod(fmt.Sprint("a/", i), "1")))
		}
		w.put(pod("b/x", "1"))
		held := func(informer cache.SharedInformer) int {
			w.run(informer)
			w.wait(time.Second)
			return len(informer.GetStore().ListKeys())
		}
		for name, plain := range map[string]*cache.ListWatch{
			"copied":   w.rebuilt(1, ""),
			"filtered": w.rebuilt(10, ""),
			"merged":   w.rebuilt(1, "a", "b"),
		} {
			want := held(cache.NewSharedInformer(unstreamed{plain}, &corev1.Pod{}, 0))
			for _, source := range []cache.ListerWatcher{plain, unstreamed{plain}, cache.ToListWatcherWithWatchListSemantics(plain, unstreamed{})} {
				if got := held(informers.NewSharedInformer(source, &corev1.Pod{}, 0)); got != want {
					w.Errorf("%s, as a %T: got %d pods, and client-go has %d", name, source, got, want)
				}
			}
		}
	})
}

func TestAListThatIsKnownToBeWholeIsAskedForOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		lists := func(source cache.ListerWatcher) int {
			before := len(w.server.Requests(stowtest.Match{Verb: "list"}))
			w.run(informers.NewSharedInformer(source, &corev1.Pod{}, 0))
			return len(w.server.Requests(stowtest.Match{Verb: "list"})) - before
		}
		w.equal("through client-go's own function", lists(w.podsListWatch()), 1)
		w.equal("where streaming lists are declined", lists(unstreamed{w.rebuilt(1, "")}), 1)
		for i := range 501 {
			w.check(w.server.Put(pod(fmt.Sprint(i%2, "/", i), "1")))
		}
		w.equal("where the limit is ignored", lists(&cache.ListWatch{
			WatchFuncWithContext: w.client.CoreV1().Pods("").Watch,
			ListFunc: func(metav1.ListOptions) (runtime.Object, error) {
				return w.client.CoreV1().Pods("").List(w.ctx, metav1.ListOptions{})
			},
		}), 1)
	})
}

func TestAListerWatcherThatDeclinesStreamingIsNoFake(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1"))
		for source, packed := range map[cache.ListerWatcher]bool{
			unstreamed{w.podsListWatch()}: true,
			cache.ToListWatcherWithWatchListSemantics(w.podsListWatch(), fake.NewClientset()): false,
		} {
			informer := informers.NewSharedInformer(source, &corev1.Pod{}, 0)
			w.run(informer)
			w.equal(fmt.Sprintf("a %T is packed", source), w.status(informer).Unpacked == "", packed)
		}
	})
}

// A copying clientset returns the items of each list in a new one.
type (
	copyingClientset struct{ kubernetes.Interface }
	copyingCore      struct{ typedcorev1.CoreV1Interface }
	copyingPods      struct{ typedcorev1.PodInterface }
)

func (c copyingClientset) CoreV1() typedcorev1.CoreV1Interface {
	return copyingCore{c.Interface.CoreV1()}
}

func (c copyingCore) Pods(namespace string) typedcorev1.PodInterface {
	return copyingPods{c.CoreV1Interface.Pods(namespace)}
}

func (c copyingPods) List(ctx context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
	list, err := c.PodInterface.List(ctx, options)
	return &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: list.ResourceVersion}, Items: list.Items}, err
}

func TestAClientsetThatDropsTheContinueTokenLosesNoObjects(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 510 {
			w.check(w.server.Put(pod(fmt.Sprint("a/", i), "1")))
		}
		informer := informers.NewSharedInformerFactory(copyingClientset{w.client}, 0).Core().V1().Pods().Informer()
		w.run(informer)
		w.equal("pods", len(informer.GetStore().ListKeys()), 510)
	})
}

// A tenant's clientset gives the generated client of another namespace than it is asked for.
type (
	tenantClientset struct{ kubernetes.Interface }
	tenantCore      struct{ typedcorev1.CoreV1Interface }
)

func (c tenantClientset) CoreV1() typedcorev1.CoreV1Interface {
	return tenantCore{c.Interface.CoreV1()}
}

func (c tenantCore) Pods(namespace string) typedcorev1.PodInterface {
	return c.CoreV1Interface.Pods("tenant" + namespace)
}

func TestAWrapperThatChoosesTheNamespaceIsObeyed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(pod("a/x", "1"), pod("tenant/x", "1"), pod("tenanta/x", "1"))
		client := tenantClientset{w.client}
		for _, namespace := range []string{"", "a"} {
			single, err := informers.NewInformer(client, &corev1.Pod{}, 0, nil, informers.WithNamespace(namespace))
			w.check(err)
			for name, informer := range map[string]cache.SharedInformer{
				"client-go":   clientgo.NewSharedInformerFactoryWithOptions(client, 0, clientgo.WithNamespace(namespace)).Core().V1().Pods().Informer(),
				"a factory":   informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace)).Core().V1().Pods().Informer(),
				"NewInformer": single,
			} {
				w.run(informer)
				if got, want := listed(informer.GetStore().List(), nil), "tenant"+namespace+"/x=1"; got != want {
					w.Errorf("%s in %q has %q, want %q", name, namespace, got, want)
				}
			}
		}
	})
}

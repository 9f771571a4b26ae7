package stowcache_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	listers "k8s.io/client-go/listers/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowcache"
	"github.com/kubestow/kubestow/stowtest"
)

func sharedInformer(t *testing.T, c cache.Cache, object client.Object) toolscache.SharedIndexInformer {
	t.Helper()
	informer, err := c.GetInformer(t.Context(), object)
	must(t, err)
	return informer.(toolscache.SharedIndexInformer)
}

func sorted(values []string, err error) []string {
	if err != nil {
		return []string{err.Error()}
	}
	return slices.Sorted(slices.Values(values))
}

func TestAnInformerIsASharedIndexInformer(t *testing.T) {
	for name, c := range map[string]struct {
		construct  cache.NewCacheFunc
		namespaces map[string]cache.Config
	}{
		"upstream": {cache.New, nil}, "ours": {stowcache.New, nil}, "ours in several namespaces": {stowcache.New, inNamespaces("a", "b")},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, server *stowtest.Server) {
				must(t, server.Put(pod("a", "web", "app", "web"), pod("b", "web", "app", "web"), pod("b", "db", "app", "db")))
				reader, err := c.construct(server.Config(), cache.Options{DefaultNamespaces: c.namespaces})
				must(t, err)
				informer := sharedInformer(t, reader, &corev1.Pod{})
				must(t, informer.SetTransform(func(object any) (any, error) {
					object.(*corev1.Pod).Spec.NodeName = "set"
					return object, nil
				}))
				must(t, informer.AddIndexers(toolscache.Indexers{"any name": func(object any) ([]string, error) {
					return []string{object.(*corev1.Pod).Labels["app"]}, nil
				}}))
				must(t, reader.IndexField(t.Context(), &corev1.Pod{}, "app", func(object client.Object) []string { return []string{object.GetLabels()["app"]} }))
				start(t, reader)
				pass(time.Second)

				indexer := informer.GetIndexer()
				lister := listers.NewPodLister(indexer)
				web, err := lister.Pods("a").Get("web")
				must(t, err)
				equal(t, "the transformed field", web.Spec.NodeName, "set")
				_, err = lister.Pods("a").Get("db")
				equal(t, "NotFound", apierrors.IsNotFound(err), true)
				inB, err := lister.Pods("b").List(labels.Everything())
				must(t, err)
				equal(t, "pods in b and in all", []int{len(inB), len(informer.GetStore().List())}, []int{2, 3})
				equal(t, "by the index", sorted(indexer.IndexKeys("any name", "web")), []string{"a/web", "b/web"})
				equal(t, "by the field", sorted(indexer.IndexKeys("field:app", "__all_namespaces/web")), []string{"a/web", "b/web"})
				equal(t, "by the field in b", sorted(indexer.IndexKeys("field:app", "b/web")), []string{"b/web"})
				equal(t, "by the bare field", sorted(indexer.IndexKeys("field:app", "web")), nil)
				alike, err := indexer.Index("field:app", web)
				must(t, err)
				equal(t, "pods like one", len(alike), 2)
				equal(t, "the field's values", sorted(indexer.ListIndexFuncValues("field:app"), nil),
					[]string{"__all_namespaces/db", "__all_namespaces/web", "a/web", "b/db", "b/web"})
				equal(t, "synced", informer.GetController().HasSynced() && informer.LastSyncResourceVersion() != "", true)
				equal(t, "a late transform fails", informer.SetTransform(nil) != nil, true)
				equal(t, "a second namespace index fails", informer.AddIndexers(toolscache.Indexers{"namespace": toolscache.MetaNamespaceIndexFunc}) != nil, true)
			})
		})
	}
}

func TestATransformSetOnOneInformerChangesNoOther(t *testing.T) {
	unlabel := func(object any) (any, error) {
		object.(client.Object).SetLabels(nil)
		return object, nil
	}
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("a", "web", "app", "web")))
		c := newCache(t, server, cache.Options{})
		must(t, sharedInformer(t, c, &corev1.Pod{}).SetTransform(unlabel))
		start(t, c)
		metadata := podMetadata()
		must(t, c.Get(t.Context(), named("a", "web"), metadata))
		equal(t, "labels", metadata.Labels, map[string]string{"app": "web"})

		c = newCache(t, server, cache.Options{})
		typed, partial := sharedInformer(t, c, &corev1.Pod{}), sharedInformer(t, c, podMetadata())
		equal(t, "refusals", []bool{typed.SetTransform(unlabel) != nil, partial.SetTransform(unlabel) != nil, partial.GetStore().Add(metadata) != nil}, []bool{true, true, true})
		start(t, c)
	})
}

func TestAListerNeverTakesAFailingNamespaceForEmpty(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("a", "web"), pod("b", "web")))
		heal := server.Inject(stowtest.Match{Namespace: "b"}, stowtest.Status(http.StatusForbidden))
		c := newCache(t, server, cache.Options{DefaultNamespaces: inNamespaces("a", "b")})
		informer := sharedInformer(t, c, &corev1.Pod{})
		var failures journal
		must(t, informer.SetWatchErrorHandler(func(_ *toolscache.Reflector, err error) { failures.add("%s", health.CauseOf(err)) }))
		start(t, c)
		pass(time.Second)
		equal(t, "failures", slices.Compact(failures.take()), []string{"Forbidden"})
		lister := listers.NewPodLister(informer.GetIndexer())
		_, err := lister.Pods("b").List(labels.Everything())
		equal(t, "the list in b fails", err != nil, true)
		time.AfterFunc(time.Minute, heal)
		all, err := lister.List(labels.Everything())
		must(t, err)
		equal(t, "pods", len(all), 2)
	})
}

func TestOurInformerInsideAProgramsOwnWrapperIsPacked(t *testing.T) {
	type wrapper struct{ toolscache.SharedIndexInformer }
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("shop", "web", "app", "web"), pod("shop", "db")))
		c := startCache(t, server, cache.Options{
			NewInformer: func(source toolscache.ListerWatcher, objectType runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
				return wrapper{informers.NewSharedIndexInformer(source, objectType, resync, indexers)}
			},
		})
		for _, object := range []client.Object{&corev1.Pod{}, unstructuredPod(), podMetadata()} {
			must(t, c.Get(t.Context(), named("shop", "web"), object))
			equal(t, "what is read", object.GetLabels()["app"]+object.GetObjectKind().GroupVersionKind().Kind, "webPod")
		}
		equal(t, "pods", podKeys(t, c, client.InNamespace("shop"), client.HasLabels{"app"}), []string{"shop/web"})
		var watches []string
		for _, watch := range status(t, c) {
			watches = append(watches, fmt.Sprint(watch.Resource, watch.Objects, watch.Unpacked, watch.Decodes > 0))
		}
		equal(t, "watches", watches, slices.Repeat([]string{"pods2true"}, 3))
	})
}

func TestWatchesAndSubscribersAreNamedAfterTheirControllers(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		m := newManager(t, server.Config(), manager.Options{})
		nothing := reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil })
		toNone := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return nil })
		must(t, builder.ControllerManagedBy(m).Named("web").For(&corev1.ConfigMap{}).Owns(&corev1.Pod{}).Complete(nothing))
		must(t, builder.ControllerManagedBy(m).Named("db").Watches(&corev1.Pod{}, toNone).Complete(nothing))
		start(t, m)
		pass(time.Second)
		var names []string
		for _, watch := range status(t, m.GetCache()) {
			equal(t, watch.Name+" is a subscriber", slices.ContainsFunc(watch.Subscribers, func(s health.Subscriber) bool { return s.Name == watch.Name }), true)
			for _, subscriber := range watch.Subscribers {
				names = append(names, regexp.MustCompile(`:\d+`).ReplaceAllString(subscriber.Name, ""))
			}
		}
		equal(t, "subscribers", sorted(names, nil), []string{
			"the controller db at stowcache/shared_test.go", "the controller web", "the controller web",
		})
	})
}

// A countingInformer stands between a controller and its informer, as a wrapper for metrics does.
type countingInformer struct{ toolscache.SharedIndexInformer }

func (i countingInformer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithOptions(h, options)
}

func TestSubscribersAreNamedAfterTheirControllersUnderNewInformer(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		m := newManager(t, server.Config(), manager.Options{Cache: cache.Options{
			NewInformer: func(source toolscache.ListerWatcher, objectType runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
				return countingInformer{informers.NewSharedIndexInformer(source, objectType, resync, indexers)}
			},
		}})
		nothing := reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil })
		must(t, builder.ControllerManagedBy(m).Named("web").For(&corev1.Pod{}).Complete(nothing))
		must(t, builder.ControllerManagedBy(m).Named("db").For(&corev1.Pod{}).Complete(nothing))
		start(t, m)
		pass(time.Second)
		var names []string
		for _, subscriber := range status(t, m.GetCache())[0].Subscribers {
			names = append(names, subscriber.Name)
		}
		equal(t, "subscribers", sorted(names, nil), []string{"the controller db", "the controller web"})
	})
}

package stowcache_test

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowcache"
)

func startCache(t *testing.T, config *rest.Config, options cache.Options) cache.Cache {
	t.Helper()
	c, err := stowcache.New(config, options)
	must(t, err)
	start(t, c)
	if !c.WaitForCacheSync(t.Context()) {
		t.Fatal("the cache did not start")
	}
	return c
}

func configMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"managed": "yes"}}}
}

// count describes a list: by its length, or by the cause of its failure.
func count(t *testing.T, c client.Reader, list client.ObjectList, options ...client.ListOption) func() string {
	return func() string {
		if err := c.List(t.Context(), list, options...); err != nil {
			return string(health.CauseOf(err))
		}
		return fmt.Sprint(meta.LenList(list))
	}
}

func TestReadsFollowWritesInSeveralNamespaces(t *testing.T) {
	t.Parallel()
	ctx, namespaces := t.Context(), []string{newNamespace(t), newNamespace(t)}
	config := kubestow.TrackWrites(plane.Config())
	reader := startCache(t, config, cache.Options{
		DefaultNamespaces:    map[string]cache.Config{namespaces[0]: {}, namespaces[1]: {}},
		DefaultLabelSelector: labels.Set{"managed": "yes"}.AsSelector(),
	})
	c, err := client.New(config, client.Options{Cache: &client.CacheOptions{Reader: reader}})
	must(t, err)
	held := count(t, c, &corev1.ConfigMapList{})
	for n := range 40 {
		object := configMap(namespaces[n%2], fmt.Sprint("map-", n))
		must(t, c.Create(ctx, object))
		must(t, c.Get(ctx, client.ObjectKeyFromObject(object), object))
		if got := held(); got != "1" {
			t.Fatalf("after create %d the list gave %s", n, got)
		}
		if n%4 < 2 {
			must(t, c.Delete(ctx, object))
		} else {
			object.Labels = nil
			must(t, c.Update(ctx, object))
		}
		if got := held(); got != "0" {
			t.Fatalf("after removal %d the list gave %s", n, got)
		}
	}
}

func TestUpstreamsConsistentClientReadsItsWrites(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), newNamespace(t)
	c, err := client.New(plane.Config(), client.Options{Cache: &client.CacheOptions{
		Reader: startCache(t, plane.Config(), cache.Options{}), EnableReadYourWritesConsistency: new(true),
	}})
	must(t, err)
	for range 40 {
		object := configMap(namespace, "again")
		must(t, c.Create(ctx, object))
		must(t, c.Get(ctx, client.ObjectKeyFromObject(object), object))
		must(t, c.Delete(ctx, object))
		if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
			t.Fatalf("Get after a delete: %v", err)
		}
	}
}

func TestGrantInOneNamespaceTakesEffect(t *testing.T) {
	t.Parallel()
	ctx, open, closed := t.Context(), newNamespace(t), newNamespace(t)
	must(t, errors.Join(admin(t).Create(ctx, configMap(open, "one")), admin(t).Create(ctx, configMap(closed, "two"))))
	grant := func(namespace string) {
		_, err := plane.Grant(ctx, "tenant", namespace, corev1.Resource("configmaps"), "list", "watch")
		must(t, err)
	}
	grant(open)
	c := startCache(t, plane.UserConfig("tenant"), cache.Options{DefaultNamespaces: map[string]cache.Config{open: {}, closed: {}}})
	must(t, c.Get(ctx, client.ObjectKey{Namespace: open, Name: "one"}, &corev1.ConfigMap{}))
	if err := c.List(ctx, &corev1.ConfigMapList{}); !apierrors.IsForbidden(err) {
		t.Errorf("a list over a forbidden namespace gave %v", err)
	}
	grant(closed)
	eventually(t, "after the grant", "2", count(t, c, &corev1.ConfigMapList{}))
}

func TestCRDIsInstalledRemovedAndInstalledAgain(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), newNamespace(t)
	kind := schema.GroupVersionKind{Group: namespace + ".example.com", Version: "v1", Kind: "Widget"}
	widget := func() *unstructured.Unstructured {
		object := new(unstructured.Unstructured)
		object.SetGroupVersionKind(kind)
		object.SetNamespace(namespace)
		object.SetName("one")
		return object
	}
	c := startCache(t, plane.Config(), cache.Options{})
	index := func() error {
		return c.IndexField(ctx, widget(), "name", func(object client.Object) []string { return []string{object.GetName()} })
	}
	if _, ok := errors.AsType[*meta.NoKindMatchError](index()); !ok {
		t.Error("IndexField on a missing CRD gave no NoKindMatchError")
	}
	list := new(unstructured.UnstructuredList)
	list.SetGroupVersionKind(kind.GroupVersion().WithKind("WidgetList"))
	held := count(t, c, list, client.MatchingFields{"name": "one"})
	eventually(t, "without the CRD", string(health.KindNotServed), held)

	crd := controlplane.NewCRD(kind, "widgets")
	for round := range 2 {
		must(t, plane.InstallCRD(ctx, crd.DeepCopy()))
		if round == 0 {
			must(t, index())
		}
		eventually(t, "create", "<nil>", func() string { return fmt.Sprint(admin(t).Create(ctx, widget())) })
		eventually(t, "with the CRD", "1", held)
		must(t, plane.RemoveCRD(ctx, crd))
		eventually(t, "once the CRD has gone", "0", held)
	}
}

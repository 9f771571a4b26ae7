package core

import (
	"context"
	"fmt"
	"maps"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/stowtest"
)

// A gadget is the Go type of the custom and aggregated kinds.
type gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int64 `json:"size"`
}

func (g *gadget) DeepCopyObject() runtime.Object { return &gadget{g.TypeMeta, *g.DeepCopy(), g.Size} }

func gadgetKind(group string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Gadget"}
}

func gadgets(group string) schema.GroupVersionResource {
	return gadgetKind(group).GroupVersion().WithResource("gadgets")
}

func newGadget[Size int64 | string](group, namespace, name string, size Size) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: map[string]any{"size": size}}
	u.SetGroupVersionKind(gadgetKind(group))
	u.SetNamespace(namespace)
	u.SetName(name)
	return u
}

// A subject is a selection of objects that the cache and the clients must agree on.
type subject struct {
	plane     *controlplane.ControlPlane
	resource  schema.GroupVersionResource
	namespace string
	selectors metav1.ListOptions
	large     bool // Whether its list is long enough for the server to gzip.
}

func testExact(t *testing.T, plane *controlplane.ControlPlane) {
	ctx, client := t.Context(), plane.Client()
	pods := slices.Collect(workload.Pods(1, 60))
	load(t, plane, pods...)
	check(t, controlplane.Load(ctx, plane, workload.Nodes(1, 8)))
	check(t, controlplane.Load(ctx, plane, workload.Secrets(1, 8, 500)))
	for i := range 8 {
		succeed(t)(client.AppsV1().Deployments("default").Create(ctx, deployment(fmt.Sprint("web-", i)), metav1.CreateOptions{}))
	}
	core := func(resource string) subject {
		return subject{plane: plane, resource: corev1.SchemeGroupVersion.WithResource(resource)}
	}

	t.Run("pods", func(t *testing.T) {
		s := core("pods")
		s.large = true
		compare(t, s, listed[corev1.Pod](client.CoreV1().Pods("").List))
	})
	t.Run("selected pods", func(t *testing.T) {
		s := core("pods")
		s.namespace, s.selectors.FieldSelector = pods[0].Namespace, "spec.nodeName="+pods[0].Spec.NodeName
		s.selectors.LabelSelector = "pod-template-hash=" + pods[0].Labels["pod-template-hash"]
		compare(t, s, listed[corev1.Pod](client.CoreV1().Pods(s.namespace).List))
	})
	t.Run("nodes", func(t *testing.T) { compare(t, core("nodes"), listed[corev1.Node](client.CoreV1().Nodes().List)) })
	t.Run("secrets", func(t *testing.T) {
		compare(t, core("secrets"), listed[corev1.Secret](client.CoreV1().Secrets("").List))
	})
	t.Run("deployments", func(t *testing.T) {
		s := subject{plane: plane, resource: appsv1.SchemeGroupVersion.WithResource("deployments")}
		compare(t, s, listed[appsv1.Deployment](client.AppsV1().Deployments("").List))
	})
	t.Run("cluster roles", func(t *testing.T) {
		s := subject{plane: plane, resource: rbacv1.SchemeGroupVersion.WithResource("clusterroles")}
		compare(t, s, listed[rbacv1.ClusterRole](client.RbacV1().ClusterRoles().List))
	})
	for group, namespace := range map[string]string{"namespaced.exact.test": "default", "cluster.exact.test": ""} {
		t.Run("custom "+group, func(t *testing.T) {
			crd := controlplane.NewCRD(gadgetKind(group), "gadgets")
			if namespace == "" {
				crd.Spec.Scope = apiextensionsv1.ClusterScoped
			}
			check(t, plane.InstallCRD(ctx, crd))
			compareGadgets(t, plane, group, namespace)
		})
	}
	t.Run("aggregated", func(t *testing.T) {
		const group = "aggregated.exact.test"
		aggregate(t, plane, group)
		compareGadgets(t, plane, group, "default")
	})
}

func aggregate(t *testing.T, plane *controlplane.ControlPlane, group string) {
	backend := stowtest.NewServer()
	t.Cleanup(backend.Close)
	check(t, backend.Install(stowtest.CustomKind{Group: group, Version: "v1", Kind: "Gadget"}))
	config, err := backend.Listen()
	check(t, err)
	target, err := url.Parse(config.Host)
	check(t, err)
	remove, err := plane.Aggregate(t.Context(), gadgetKind(group).GroupVersion(), httputil.NewSingleHostReverseProxy(target))
	check(t, err)
	t.Cleanup(func() { check(t, remove(context.Background())) })
}

func compareGadgets(t *testing.T, plane *controlplane.ControlPlane, group, namespace string) {
	client := dynamic.NewForConfigOrDie(plane.Config()).Resource(gadgets(group)).Namespace(namespace)
	for i := range int64(8) {
		succeed(t)(client.Create(t.Context(), newGadget(group, namespace, fmt.Sprint("g", i), 1<<60+i), metav1.CreateOptions{}))
	}
	compare(t, subject{plane: plane, resource: gadgets(group)}, func(ctx context.Context, options metav1.ListOptions) (map[string]*gadget, error) {
		objects, err := items[unstructured.Unstructured](client.List(ctx, options))
		typed := map[string]*gadget{}
		for key, object := range objects {
			typed[key] = new(gadget)
			check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed[key]))
			typed[key].TypeMeta = metav1.TypeMeta{} // As a typed client's Get and Watch give it.
		}
		return typed, err
	})
}

type lister[T any] func(context.Context, metav1.ListOptions) (map[string]*T, error)

func listed[T any, List runtime.Object](list func(context.Context, metav1.ListOptions) (List, error)) lister[T] {
	return func(ctx context.Context, options metav1.ListOptions) (map[string]*T, error) {
		return items[T](list(ctx, options))
	}
}

// compare mirrors a subject in each form and with each kind of list, as a user who
// may only list and watch it. Then it checks them all, before and after a change.
func compare[T any, P kubestow.ObjectPointer[T]](t *testing.T, s subject, typed lister[T]) {
	user := "reader-of-" + s.resource.GroupResource().String() + s.namespace
	succeed(t)(s.plane.Grant(t.Context(), user, s.namespace, s.resource.GroupResource(), "list", "watch"))
	whole := dynamic.NewForConfigOrDie(s.plane.Config()).Resource(s.resource)
	partial := metadata.NewForConfigOrDie(s.plane.Config()).Resource(s.resource).Namespace(s.namespace)
	checks := []func(){
		mirrorEachWay[T, P](t, s, user, typed),
		mirrorEachWay(t, s, user, listed[unstructured.Unstructured](whole.Namespace(s.namespace).List)),
		mirrorEachWay(t, s, user, listed[metav1.PartialObjectMetadata](partial.List)),
	}
	for _, check := range checks {
		check()
	}
	list, err := partial.List(t.Context(), s.selectors)
	check(t, err)
	if len(list.Items) == 0 {
		t.Fatal("there is nothing to compare")
	}
	first, patch := list.Items[0], []byte(`{"metadata":{"annotations":{"`+user+`":"<é\u2028>"}}}`)
	succeed(t)(whole.Namespace(first.Namespace).Patch(t.Context(), first.Name, types.MergePatchType, patch, metav1.PatchOptions{}))
	for _, check := range checks {
		check()
	}
}

func mirrorEachWay[T any, P kubestow.ObjectPointer[T]](t *testing.T, s subject, user string, list lister[T]) (compare func()) {
	byLabel, err := labels.Parse(s.selectors.LabelSelector)
	check(t, err)
	_, metadataOnly := any(new(T)).(*metav1.PartialObjectMetadata)
	version, err := s.plane.Client().Discovery().ServerVersion()
	check(t, err)
	streams := version.Minor != "33" // That release turned streaming lists off, so there the fallback is tested.
	mirrors := map[string]*kubestow.Mirror[T]{}
	for form, options := range map[string][]kubestow.Option{
		"list": nil, "list gzip": nil,
		"page": {kubestow.WithPageSize(7)}, "stream": {kubestow.WithStreamingLists()},
	} {
		var traffic tap
		config := s.plane.UserConfig(user)
		config.DisableCompression = form != "list gzip"
		mirrors[form] = watch[T, P](t, newCache(t, intercept(config, traffic.intercept), options...),
			kubestow.OfResource(s.resource), kubestow.InNamespace(s.namespace), kubestow.MatchingLabels(byLabel),
			kubestow.MatchingFields(fields.ParseSelectorOrDie(s.selectors.FieldSelector)))
		if s.large && !metadataOnly && !traffic.saw(form) || form == "stream" && streams && traffic.saw("list") {
			t.Errorf("%T was not fetched as a %s", new(T), form)
		}
	}
	return func() {
		want, err := list(t.Context(), s.selectors)
		check(t, err)
		for form, mirror := range mirrors {
			eventually(t, healingTime, func() error {
				got, err := held(t, mirror)
				if err == nil {
					err = equal(withoutPartialKinds(want), withoutPartialKinds(got))
				}
				if err != nil {
					return fmt.Errorf("%T from a %s: %w", new(T), form, err)
				}
				return nil
			})
			if status := mirror.Status(); status.Unpacked != "" || len(status.Relists) > 0 || status.LastError != nil {
				t.Errorf("%T from a %s did not stay on the packed watch: %+v", new(T), form, status)
			}
		}
	}
}

// withoutPartialKinds clears the kind of metadata-only objects, which the metadata
// client sets or not by the encoding.
func withoutPartialKinds[T any](objects map[string]*T) map[string]*T {
	for object := range maps.Values(objects) {
		if partial, ok := any(object).(*metav1.PartialObjectMetadata); ok {
			partial.TypeMeta = metav1.TypeMeta{}
		}
	}
	return objects
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.invalid/main"}}}
}

func deployment(name string) *appsv1.Deployment {
	selected := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selected},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selected}, Spec: podSpec()},
		},
	}
}

package informers

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/e2e/example"
)

func theExampleKeepsItsCopies(t *testing.T, plane *controlplane.ControlPlane) {
	ctx, core := t.Context(), plane.Client().CoreV1()
	example.Start(t, "workqueue", "-kubeconfig", plane.Kubeconfig()) // It waits for its CRD.

	manifest, err := os.ReadFile("../../examples/workqueue/crd.yaml")
	check(t, err)
	var crd apiextensionsv1.CustomResourceDefinition
	check(t, yaml.UnmarshalStrict(manifest, &crd))
	check(t, plane.InstallCRD(ctx, &crd))

	must := func(_ any, err error) {
		t.Helper()
		check(t, err)
	}
	createNamespace := func(name, team string) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
		must(core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}))
	}
	expectColours := func(want map[string]string) {
		t.Helper()
		eventually(t, func() string {
			copies, err := core.ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=theme"})
			check(t, err)
			got := map[string]string{}
			for _, configMap := range copies.Items {
				got[configMap.Namespace] = configMap.Data["colour"]
			}
			return cmp.Diff(want, got)
		})
	}
	configs := dynamic.NewForConfigOrDie(plane.Config()).Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "sharedconfigs"})

	createNamespace("cart", "shop")
	createNamespace("ledger", "bank")
	must(configs.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "SharedConfig", "metadata": map[string]any{"name": "theme"},
		"namespaceLabels": map[string]any{"team": "shop"}, "data": map[string]any{"colour": "red"},
	}}, metav1.CreateOptions{}))
	expectColours(map[string]string{"cart": "red"})

	createNamespace("search", "shop")
	must(configs.Patch(ctx, "theme", types.MergePatchType, []byte(`{"data":{"colour":"blue"}}`), metav1.PatchOptions{}))
	expectColours(map[string]string{"cart": "blue", "search": "blue"})

	check(t, core.ConfigMaps("cart").Delete(ctx, "theme", metav1.DeleteOptions{}))
	must(core.Namespaces().Patch(ctx, "search", types.MergePatchType, []byte(`{"metadata":{"labels":{"team":"bank"}}}`), metav1.PatchOptions{}))
	expectColours(map[string]string{"cart": "blue"})

	check(t, configs.Delete(ctx, "theme", metav1.DeleteOptions{}))
	expectColours(map[string]string{})
}

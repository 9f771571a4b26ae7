package core

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	servertesting "k8s.io/apiextensions-apiserver/pkg/cmd/server/testing"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/internal/workload"
)

func TestEtcdThatCannotStream(t *testing.T) {
	t.Parallel()
	plane := controlplane.New(t, controlplane.Options{OldEtcd: true})
	load(t, plane, configMap("old", "listed", "1"))
	var traffic tap
	cache := newCache(t, intercept(plane.Config(), traffic.intercept), kubestow.WithStreamingLists())
	mirror := watch[corev1.ConfigMap](t, cache, kubestow.InNamespace("old"))
	check(t, holdsKeys(t, mirror, "old/listed"))
	if !traffic.saw("stream") || !traffic.saw("list") {
		t.Error("it did not try a streaming list and then a plain one")
	}
	changes := subscribe(t, mirror)
	load(t, plane, configMap("old", "watched", "1"))
	changes.expect(t, healingTime, "Added old/watched")

	// This etcd tells the watch cache of no progress, so only a list can catch up.
	succeed(t)(plane.Client().CoreV1().Secrets("old").Create(t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "elsewhere"}}, metav1.CreateOptions{}))
	succeed(t)(mirror.Snapshot(t.Context(), kubestow.UpToDate()))
}

// Servers gzip streaming lists from Kubernetes 1.37. This runs the part of one that
// serves custom resources, in this process, on the control plane's etcd.
func testGzippedStreamingList(t *testing.T, plane *controlplane.ControlPlane) {
	ctx := t.Context()
	server, err := servertesting.StartTestServer(t, nil, []string{
		"--etcd-servers=" + plane.EtcdURL(), "--etcd-prefix=/newer", "--kubeconfig=" + plane.Kubeconfig(),
		"--authentication-kubeconfig=" + plane.Kubeconfig(), "--authentication-skip-lookup",
		"--authorization-kubeconfig=" + plane.Kubeconfig(), "--enable-priority-and-fairness=false",
		"--disable-admission-plugins=NamespaceLifecycle,MutatingAdmissionWebhook,ValidatingAdmissionWebhook," +
			"ValidatingAdmissionPolicy,MutatingAdmissionPolicy",
	}, nil)
	check(t, err)
	t.Cleanup(server.TearDownFn)
	config, resource := server.ClientConfig, workload.WidgetKind().GroupVersion().WithResource("widgets")
	succeed(t)(apiextensions.NewForConfigOrDie(config).ApiextensionsV1().CustomResourceDefinitions().Create(ctx,
		controlplane.NewCRD(workload.WidgetKind(), resource.Resource), metav1.CreateOptions{}))
	client := dynamic.NewForConfigOrDie(config).Resource(resource)
	eventually(t, healingTime, func() error {
		_, err := client.List(ctx, metav1.ListOptions{})
		return err
	})
	widgets := slices.Collect(workload.Widgets(1, 21, 8000))
	create := func(w *unstructured.Unstructured) {
		succeed(t)(client.Namespace(w.GetNamespace()).Create(ctx, w, metav1.CreateOptions{}))
	}
	for _, w := range widgets[1:] {
		create(w)
	}

	var traffic tap
	config.DisableCompression = false
	cache := newCache(t, intercept(config, traffic.intercept), kubestow.WithStreamingLists())
	mirror := watch[unstructured.Unstructured](t, cache, kubestow.OfResource(resource))
	changes := subscribe(t, mirror)
	create(widgets[0])
	changes.expect(t, healingTime, "Added "+keyOf(widgets[0]))
	want, err := items[unstructured.Unstructured](client.List(ctx, metav1.ListOptions{}))
	check(t, err)
	got, err := held(t, mirror)
	check(t, err)
	check(t, equal(want, got))
	if !traffic.saw("stream gzip") || traffic.saw("list") {
		t.Error("the objects did not all come in a gzipped stream")
	}
}

package controlplane_test

import (
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/internal/workload"
)

func TestGeneratedObjectsSuitARealServer(t *testing.T) {
	c := controlplane.New(t, controlplane.Options{})
	check(t, c.InstallCRD(t.Context(), controlplane.NewCRD(workload.WidgetKind(), "widgets")))
	core := corev1.SchemeGroupVersion

	t.Run("Pods", func(t *testing.T) { testGeneratedPods(t, c) })
	t.Run("Nodes", func(t *testing.T) { testUpdatable(t, c, core.WithResource("nodes"), workload.Nodes(1, 10)) })
	t.Run("Secrets", func(t *testing.T) { testUpdatable(t, c, core.WithResource("secrets"), workload.Secrets(1, 10, 100)) })
	t.Run("ConfigMaps", func(t *testing.T) { testUpdatable(t, c, core.WithResource("configmaps"), workload.ConfigMaps(1, 10)) })
	t.Run("Widgets", func(t *testing.T) {
		testUpdatable(t, c, workload.WidgetKind().GroupVersion().WithResource("widgets"), workload.Widgets(1, 10, 3000))
	})
	t.Run("EndpointSlices", func(t *testing.T) {
		check(t, controlplane.Load(t.Context(), c, workload.EndpointSlices(1, 10)))
		list, err := c.Client().DiscoveryV1().EndpointSlices("").List(t.Context(), metav1.ListOptions{})
		if err != nil || len(list.Items) != 10 {
			t.Errorf("got %d slices (%v), want 10", len(list.Items), err)
		}
	})
}

func testUpdatable[T controlplane.Object](t *testing.T, c *controlplane.ControlPlane, resource schema.GroupVersionResource, objects iter.Seq[T]) {
	check(t, controlplane.Load(t.Context(), c, objects))
	client := dynamic.NewForConfigOrDie(c.Config()).Resource(resource)
	for obj := range objects {
		served, err := client.Namespace(obj.GetNamespace()).Get(t.Context(), obj.GetName(), metav1.GetOptions{})
		check(t, err)
		served.SetAnnotations(map[string]string{"updated": "yes"})
		updated, err := client.Namespace(obj.GetNamespace()).Update(t.Context(), served, metav1.UpdateOptions{})
		check(t, err)
		// A server that cannot parse managedFields drops them all.
		if got, want := len(updated.GetManagedFields()), len(obj.GetManagedFields())+1; got != want {
			t.Fatalf("%s has %d managers after an update, want %d", obj.GetName(), got, want)
		}
	}
}

func testGeneratedPods(t *testing.T, c *controlplane.ControlPlane) {
	ctx, churn := t.Context(), workload.NewChurn(1)
	oneOfEachApp := map[string]*corev1.Pod{}
	for pod := range workload.Pods(1, 5000) {
		oneOfEachApp[pod.Labels["app.kubernetes.io/name"]] = pod
	}
	for _, pod := range oneOfEachApp {
		load(t, c, pod)
		pods := c.Client().CoreV1().Pods(pod.Namespace)
		served, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		check(t, err)
		pod.ResourceVersion = served.ResourceVersion
		if diff := cmp.Diff(pod, served); diff != "" {
			t.Fatalf("the server defaulted or dropped fields (-generated +served):\n%s", diff)
		}

		for range 3 {
			served, err = pods.UpdateStatus(ctx, churn.Change(served), metav1.UpdateOptions{})
			check(t, err)
			served, err = pods.Update(ctx, churn.Change(served), metav1.UpdateOptions{})
			check(t, err)
		}
		_, err = pods.Create(ctx, churn.Replace(served), metav1.CreateOptions{})
		check(t, err)

		created, err := pods.Create(ctx, asTheControllerSentIt(pod), metav1.CreateOptions{})
		check(t, err)
		if diff := cmp.Diff(created.ManagedFields[0].FieldsV1.GetRawString(), pod.ManagedFields[0].FieldsV1.GetRawString()); diff != "" {
			t.Fatalf("the controller's managedFields differ (-server +generated):\n%s", diff)
		}
	}
}

// asTheControllerSentIt takes out what admission, the scheduler and the kubelet add.
func asTheControllerSentIt(generated *corev1.Pod) *corev1.Pod {
	pod := generated.DeepCopy()
	pod.Name, pod.UID, pod.ResourceVersion, pod.ManagedFields = "", "", "", nil
	spec := &pod.Spec
	spec.NodeName, spec.Priority, spec.PreemptionPolicy = "", nil, nil
	spec.Tolerations = slices.DeleteFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.TolerationSeconds != nil })
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Projected != nil })
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].VolumeMounts = slices.DeleteFunc(containers[i].VolumeMounts, func(m corev1.VolumeMount) bool {
				return strings.HasPrefix(m.Name, "kube-api-access-")
			})
		}
	}
	return pod
}

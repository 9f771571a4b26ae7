package core

import (
	"io"
	"maps"
	"net/http"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	applyv1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/health"
)

// lagging delays what watches deliver, so that a read which does not wait is stale.
func lagging(config *rest.Config) *rest.Config {
	return intercept(config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && r.URL.Query().Has("watch") {
			response.Body = laggingBody{response.Body}
		}
		return response, err
	})
}

type laggingBody struct{ io.ReadCloser }

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		time.Sleep(150 * time.Millisecond)
	}
	return n, err
}

// A reader reads straight after each write, from a mirror that tracks writes and
// from one that does not.
type reader[T any] struct {
	t                  *testing.T
	tracked, untracked *kubestow.Mirror[T]
	list               func() (map[string]*T, error)
	staleReads         int
}

func newReader[T any, P kubestow.ObjectPointer[T]](t *testing.T, tracked, untracked *kubestow.Cache, list lister[T]) *reader[T] {
	const selector = "fresh=yes"
	parsed, err := labels.Parse(selector)
	check(t, err)
	options := []kubestow.WatchOption{kubestow.InNamespace("fresh-a"), kubestow.InNamespace("fresh-b"), kubestow.MatchingLabels(parsed)}
	return &reader[T]{
		t: t, tracked: watch[T, P](t, tracked, options...), untracked: watch[T, P](t, untracked, options...),
		list: func() (map[string]*T, error) { return list(t.Context(), metav1.ListOptions{LabelSelector: selector}) },
	}
}

// after takes the results of a write.
func (r *reader[T]) after(_ any, err error) {
	r.t.Helper()
	check(r.t, err)
	unaided, err := held(r.t, r.untracked)
	check(r.t, err)
	got, err := held(r.t, r.tracked)
	check(r.t, err)
	want, err := r.list()
	check(r.t, err)
	check(r.t, equal(want, got))
	if equal(want, unaided) != nil {
		r.staleReads++
	}
}

func testReadYourWrites(t *testing.T, plane *controlplane.ControlPlane) {
	ctx, admin := t.Context(), plane.Client()
	load(t, plane, configMap("fresh-a", "x", ""), configMap("fresh-b", "x", ""))
	config := kubestow.TrackWrites(lagging(plane.Config()))
	client, tracked, untracked := kubernetes.NewForConfigOrDie(config), newCache(t, config), newCache(t, lagging(plane.Config()))
	pods := newReader(t, tracked, untracked, listed[corev1.Pod](admin.CoreV1().Pods("").List))
	deployments := newReader(t, tracked, untracked, listed[appsv1.Deployment](admin.AppsV1().Deployments("").List))
	a, b, selected := client.CoreV1().Pods("fresh-a"), client.CoreV1().Pods("fresh-b"), map[string]string{"fresh": "yes"}
	newPod := func(name string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: maps.Clone(selected)}, Spec: podSpec()}
	}
	patch := func(name, patch string, subresources ...string) (*corev1.Pod, error) {
		return a.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	}

	pod, err := a.Create(ctx, newPod("one"), metav1.CreateOptions{})
	pods.after(pod, err)
	pod.Labels["updated"] = "yes"
	pods.after(a.Update(ctx, pod, metav1.UpdateOptions{}))
	pods.after(patch("one", `{"metadata":{"annotations":{"patched":"yes"}}}`))
	pods.after(patch("one", `{"status":{"message":"written"}}`, "status"))
	pods.after(b.Apply(ctx, applyv1.Pod("applied", "fresh-b").WithLabels(selected).WithSpec(applyv1.PodSpec().WithContainers(
		applyv1.Container().WithName("main").WithImage("example.invalid/main"))), metav1.ApplyOptions{FieldManager: "test"}))

	pods.after(patch("one", `{"metadata":{"labels":{"fresh":"no"}}}`))
	exists, err := pods.tracked.Exists(ctx, "fresh-a", "one")
	check(t, err)
	check(t, equal(true, exists))
	pods.after(patch("one", `{"metadata":{"annotations":{"unseen":"yes"}}}`))
	pods.after(patch("one", `{"metadata":{"labels":{"fresh":"yes"},"finalizers":["example.com/hold"]}}`))
	pods.after(nil, a.Delete(ctx, "one", metav1.DeleteOptions{}))
	pods.after(patch("one", `{"metadata":{"finalizers":null}}`))

	pods.after(a.Create(ctx, newPod("bound"), metav1.CreateOptions{}))
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "bound"}, Target: corev1.ObjectReference{Kind: "Node", Name: "none"}}
	pods.after(nil, a.Bind(ctx, binding, metav1.CreateOptions{}))
	pods.after(nil, a.Delete(ctx, "bound", metav1.DeleteOptions{})) // With a node, it has a grace period.
	pods.after(nil, a.Delete(ctx, "bound", *metav1.NewDeleteOptions(0)))

	pods.after(nil, b.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "fresh-b", Name: "applied"}}))
	succeed(t)(a.Create(ctx, newPod("first"), metav1.CreateOptions{}))
	succeed(t)(b.Create(ctx, newPod("second"), metav1.CreateOptions{}))
	pods.after(b.Create(ctx, newPod("third"), metav1.CreateOptions{}))
	pods.after(nil, b.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))

	web, apps := deployment("web"), client.AppsV1().Deployments("fresh-b")
	web.Labels = selected
	deployments.after(apps.Create(ctx, web, metav1.CreateOptions{}))
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: autoscalingv1.ScaleSpec{Replicas: 3}}
	deployments.after(apps.UpdateScale(ctx, "web", scale, metav1.UpdateOptions{}))
	deployments.after(nil, apps.Delete(ctx, "web", metav1.DeleteOptions{}))

	if pods.staleReads+deployments.staleReads == 0 {
		t.Error("no read was stale without tracking, so the test proves nothing")
	}
	t.Logf("stale reads without tracking: %d; relists with it: %v", pods.staleReads+deployments.staleReads, pods.tracked.Status().Relists)
}

func testAtLeastAndUpToDate(t *testing.T, plane *controlplane.ControlPlane) {
	ctx := t.Context()
	load(t, plane, configMap("versions", "x", "0"), configMap("unwatched", "x", "0"))
	mirror := watch[corev1.ConfigMap](t, newCache(t, lagging(plane.Config())), kubestow.InNamespace("versions"))
	write := func(namespace, value string) (version string) {
		written, err := plane.Client().CoreV1().ConfigMaps(namespace).Update(ctx, configMap(namespace, "x", value), metav1.UpdateOptions{})
		check(t, err)
		return written.ResourceVersion
	}
	wantValue := func(want string, option kubestow.SnapshotOption) {
		t.Helper()
		got, err := held(t, mirror, option)
		check(t, err)
		check(t, equal(want, got["versions/x"].Data["value"]))
	}
	wantValue("1", kubestow.AtLeast(write("versions", "1")))
	write("versions", "2")
	wantValue("2", kubestow.UpToDate())
	write("versions", "3")
	wantValue("3", kubestow.AtLeast(write("unwatched", "1"))) // No event carries this version.
	t.Logf("relists: %v", mirror.Status().Relists)

	_, err := mirror.Snapshot(ctx, kubestow.AtLeast("999999999"))
	check(t, hasCause(err, health.Rejected))
}

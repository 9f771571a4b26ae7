package core

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/health"
)

func testRights(t *testing.T, plane *controlplane.ControlPlane) {
	const user = "tenant"
	ctx := t.Context()
	load(t, plane, configMap("granted", "x", "1"), configMap("refused", "x", "1"))
	grant := func(namespace string) (revoke func()) {
		undo, err := plane.Grant(ctx, user, namespace, corev1.Resource("configmaps"), "list", "watch")
		check(t, err)
		return func() { check(t, undo(ctx)) }
	}
	proxy, err := plane.NewProxy()
	check(t, err)
	t.Cleanup(proxy.Close)
	cache := newCache(t, proxy.Config(plane.UserConfig(user)))

	_, err = kubestow.Watch[corev1.ConfigMap](ctx, cache, kubestow.InNamespace("refused"))
	check(t, hasCause(err, health.Forbidden))
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `cannot list configmaps in namespace "refused"`) {
		t.Errorf("the error does not say what is forbidden: %v", err)
	}

	grant("granted")
	mirror := watch[corev1.ConfigMap](t, cache, kubestow.InNamespace("granted"), kubestow.InNamespace("refused"))
	changes := subscribe(t, mirror)
	snapshot, err := mirror.Snapshot(ctx)
	check(t, err)
	succeed(t)(snapshot.Get("granted", "x"))
	_, err = snapshot.Get("refused", "x")
	check(t, hasCause(err, health.Forbidden))
	_, err = snapshot.List()
	check(t, hasCause(err, health.Forbidden))

	revoke := grant("refused")
	changes.expect(t, healingTime, "Added refused/x")

	revoke()
	proxy.Cut() // An open watch outlives its rights.
	check(t, proxy.Release())
	eventually(t, healingTime, func() error { return hasCause(mirror.Status().Sources[1].LastError, health.Forbidden) })
	load(t, plane, configMap("granted", "y", "1"), configMap("refused", "y", "1"))
	changes.expect(t, healingTime, "Added granted/y")
	check(t, holdsKeys(t, mirror, "granted/x", "granted/y", "refused/x"))
	check(t, equal(health.Stale, mirror.Status().State))

	grant("refused")
	changes.expect(t, healingTime, "Added refused/y")
	eventually(t, healingTime, func() error { return equal(health.Current, mirror.Status().State) })
}

func testCRDComesAndGoes(t *testing.T, plane *controlplane.ControlPlane) {
	const group = "optional.test"
	ctx, cache := t.Context(), newCache(t, plane.Config())
	install := func(name string) {
		check(t, plane.InstallCRD(ctx, controlplane.NewCRD(gadgetKind(group), "gadgets")))
		client := dynamic.NewForConfigOrDie(plane.Config()).Resource(gadgets(group)).Namespace("default")
		succeed(t)(client.Create(ctx, newGadget(group, "default", name, int64(1)), metav1.CreateOptions{}))
	}
	mirror := watch[gadget](t, cache, kubestow.OfKind(gadgetKind(group)), kubestow.InBackground())
	_, err := mirror.Snapshot(ctx)
	check(t, hasCause(err, health.KindNotServed))

	install("first")
	eventually(t, healingTime, func() error { return holdsKeys(t, mirror, "default/first") })
	changes := subscribe(t, mirror)

	check(t, plane.RemoveCRD(ctx, controlplane.NewCRD(gadgetKind(group), "gadgets")))
	changes.expect(t, healingTime, "Deleted default/first")
	eventually(t, healingTime, func() error { return hasCause(mirror.Status().LastError, health.KindNotServed) })

	install("second")
	changes.expect(t, healingTime, "Added default/second")
	check(t, holdsKeys(t, mirror, "default/second"))
}

func testMalformedObject(t *testing.T, plane *controlplane.ControlPlane) {
	const group, ns = "malformed.test", "default"
	ctx := t.Context()
	check(t, plane.InstallCRD(ctx, controlplane.NewCRD(gadgetKind(group), "gadgets")))
	client := dynamic.NewForConfigOrDie(plane.Config()).Resource(gadgets(group)).Namespace(ns)
	resize := func(name, size string) {
		succeed(t)(client.Patch(ctx, name, types.MergePatchType, []byte(`{"size":`+size+`}`), metav1.PatchOptions{}))
	}
	succeed(t)(client.Create(ctx, newGadget(group, ns, "good", int64(1)), metav1.CreateOptions{}))
	succeed(t)(client.Create(ctx, newGadget(group, ns, "spoiled", int64(1)), metav1.CreateOptions{}))
	succeed(t)(client.Create(ctx, newGadget(group, ns, "bad", "text"), metav1.CreateOptions{}))
	mirror := watch[gadget](t, newCache(t, plane.Config()), kubestow.OfKind(gadgetKind(group)))
	changes := subscribe(t, mirror)

	resize("spoiled", `"text"`)
	resize("good", "2")
	changes.expect(t, healingTime, "Updated default/good")
	snapshot, err := mirror.Snapshot(ctx)
	check(t, err)
	for _, name := range []string{"bad", "spoiled"} {
		_, err := snapshot.Get(ns, name)
		if check(t, hasCause(err, health.Unreadable)); !strings.Contains(err.Error(), `"`+name+`"`) {
			t.Errorf("the error does not name %s: %v", name, err)
		}
	}
	_, err = snapshot.List()
	check(t, hasCause(err, health.Unreadable))
	readable, err := snapshot.List(kubestow.SkipUnreadable())
	check(t, err)
	check(t, equal(1, len(slices.Collect(readable))))

	resize("bad", "2")
	resize("spoiled", "2")
	changes.expect(t, healingTime, "Added default/bad", "Updated default/spoiled")
	check(t, holdsKeys(t, mirror, "default/bad", "default/good", "default/spoiled"))
}

func testNamespaceSelector(t *testing.T, plane *controlplane.ControlPlane) {
	ctx := t.Context()
	load(t, plane, configMap("early", "x", "1"), configMap("late", "x", "1"))
	label := func(namespace, team string) {
		patch := []byte(`{"metadata":{"labels":{"team":"` + team + `"}}}`)
		succeed(t)(plane.Client().CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType, patch, metav1.PatchOptions{}))
	}
	label("early", "ours")
	cache := newCache(t, plane.Config(), kubestow.WithNamespaceSelector(labels.SelectorFromSet(labels.Set{"team": "ours"})))
	mirror := watch[corev1.ConfigMap](t, cache)
	check(t, holdsKeys(t, mirror, "early/x"))
	changes := subscribe(t, mirror)

	label("late", "ours")
	changes.expect(t, healingTime, "Added late/x")
	label("early", "theirs")
	changes.expect(t, healingTime, "Released early/x")
	check(t, holdsKeys(t, mirror, "late/x"))
	snapshot, err := mirror.Snapshot(ctx)
	check(t, err)
	_, err = snapshot.Get("early", "x")
	check(t, hasCause(err, health.NotHeld))
}

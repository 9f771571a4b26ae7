package controlplane_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/kubestow/kubestow/e2e/controlplane"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func(context.Context) (bool, error)) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, done); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

func configMap(namespace, name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{"value": value}}
}

func load[T controlplane.Object](t *testing.T, c *controlplane.ControlPlane, objects ...T) {
	t.Helper()
	check(t, controlplane.Load(t.Context(), c, slices.Values(objects)))
}

// firstEvent watches the ConfigMaps of a namespace, waiting out a cache that is not ready.
func firstEvent(t *testing.T, c *controlplane.ControlPlane, namespace string, opts metav1.ListOptions) watch.Event {
	t.Helper()
	opts.TimeoutSeconds = new(int64(30))
	w, err := c.Client().CoreV1().ConfigMaps(namespace).Watch(t.Context(), opts)
	check(t, err)
	defer w.Stop()
	return <-w.ResultChan()
}

func streamingList() metav1.ListOptions {
	return metav1.ListOptions{SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
}

func TestControlPlane(t *testing.T) {
	c := controlplane.New(t, controlplane.Options{})
	for _, test := range []struct {
		name string
		run  func(*testing.T, *controlplane.ControlPlane)
	}{
		{"Load", testLoad},
		{"Users", testUsers},
		{"CRD", testCRD},
		{"Aggregate", testAggregate},
		{"Proxy", testProxy},
		{"Compact", testCompact},
		{"Restore", testRestore},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, c) })
	}
}

func testLoad(t *testing.T, c *controlplane.ControlPlane) {
	ctx, core := t.Context(), c.Client().CoreV1()
	var objects []*corev1.ConfigMap
	for i := range 600 {
		objects = append(objects, configMap("load", fmt.Sprintf("map-%03d", i%200), fmt.Sprint(i/200)))
	}
	load(t, c, objects...)
	check(t, controlplane.Delete(ctx, c, slices.Values(append(objects[:50:50], configMap("load", "absent", "")))))

	cached, err := core.ConfigMaps("load").List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	check(t, err)
	versions := map[string]bool{}
	for _, item := range cached.Items {
		versions[item.ResourceVersion] = true
		if item.Data["value"] != "2" || item.UID == "" {
			t.Fatalf("got %+v, want the last write and a UID", item)
		}
	}
	if len(cached.Items) != 150 || len(versions) != 150 {
		t.Errorf("the watch cache has %d objects at %d versions, want 150 of each", len(cached.Items), len(versions))
	}
	if objects[0].UID != "" || objects[0].Kind != "" {
		t.Errorf("Load changed its argument to %+v", objects[0])
	}
	_, err = core.Namespaces().Get(ctx, "load", metav1.GetOptions{})
	check(t, err)
	if event := firstEvent(t, c, "load", streamingList()); event.Type != watch.Added {
		t.Errorf("a streaming list began with %+v", event)
	}

	load(t, c, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "loaded"}})
	_, err = core.Nodes().Get(ctx, "loaded", metav1.GetOptions{})
	check(t, err)
}

func testUsers(t *testing.T, c *controlplane.ControlPlane) {
	ctx := t.Context()
	list := func(namespace string) error {
		_, err := kubernetes.NewForConfigOrDie(c.UserConfig("reader")).CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		return err
	}
	revoke, err := c.Grant(ctx, "reader", "default", corev1.Resource("pods"), "list")
	check(t, err)
	check(t, list("default"))
	if err := list(""); !apierrors.IsForbidden(err) {
		t.Errorf("outside the namespace: got %v, want forbidden", err)
	}
	check(t, revoke(ctx))
	if err := list("default"); !apierrors.IsForbidden(err) {
		t.Errorf("after revoking: got %v, want forbidden", err)
	}

	config := c.Config()
	config.BearerToken = "wrong"
	if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods("").List(ctx, metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("with a wrong token: got %v, want unauthorized", err)
	}
}

func testCRD(t *testing.T, c *controlplane.ControlPlane) {
	ctx := t.Context()
	kind := schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "Mouse"}
	crd := controlplane.NewCRD(kind, "mice")
	mice := dynamic.NewForConfigOrDie(c.Config()).Resource(kind.GroupVersion().WithResource("mice")).Namespace("default")
	mouse := &unstructured.Unstructured{Object: map[string]any{"status": "asleep"}}
	mouse.SetGroupVersionKind(kind)
	mouse.SetNamespace("default")
	mouse.SetName("grey")

	for range 2 {
		check(t, c.InstallCRD(ctx, crd))
		load(t, c, mouse)
		got, err := mice.Get(ctx, "grey", metav1.GetOptions{ResourceVersion: "0"})
		check(t, err)
		if got.Object["status"] != "asleep" {
			t.Errorf("got %v, want the status kept", got)
		}
		check(t, c.RemoveCRD(ctx, crd))
		if _, err := mice.List(ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("after removal: got %v, want not found", err)
		}
	}
	if err := controlplane.Load(ctx, c, slices.Values([]controlplane.Object{mouse})); err == nil {
		t.Error("loaded an object whose CRD is gone")
	}
}

func testAggregate(t *testing.T, c *controlplane.ControlPlane) {
	ctx := t.Context()
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/aggregated.test/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"aggregated.test/v1","resources":[]}`)
	})
	mux.HandleFunc("/apis/aggregated.test/v1/callers", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Remote-User"))
	})
	remove, err := c.Aggregate(ctx, schema.GroupVersion{Group: "aggregated.test", Version: "v1"}, mux)
	check(t, err)
	caller, err := c.Client().Discovery().RESTClient().Get().AbsPath("/apis/aggregated.test/v1/callers").DoRaw(ctx)
	if err != nil || string(caller) != "admin" {
		t.Errorf("got %q, %v; want admin", caller, err)
	}
	check(t, remove(ctx))
}

func testProxy(t *testing.T, c *controlplane.ControlPlane) {
	proxy, err := c.NewProxy()
	check(t, err)
	defer proxy.Close()
	maps := kubernetes.NewForConfigOrDie(proxy.Config(c.Config())).CoreV1().ConfigMaps("proxy")
	w, err := maps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	check(t, err)
	defer w.Stop()

	proxy.Hold()
	load(t, c, configMap("proxy", "held", ""))
	select {
	case event := <-w.ResultChan():
		t.Fatalf("%+v passed a held link", event)
	case <-time.After(300 * time.Millisecond):
	}
	check(t, proxy.Release())
	if event := <-w.ResultChan(); event.Type != watch.Added {
		t.Fatalf("after release: got %+v, want the held add", event)
	}

	proxy.Cut()
	if event, open := <-w.ResultChan(); open && event.Type != watch.Error {
		t.Fatalf("after the cut: got %+v, want the watch to end", event)
	}
	if _, err := maps.List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Fatal("a list passed a cut link")
	}
	check(t, proxy.Release())
	_, err = maps.List(t.Context(), metav1.ListOptions{})
	check(t, err)
}

func testCompact(t *testing.T, c *controlplane.ControlPlane) {
	load(t, c, configMap("compact", "a", ""))
	revision, err := c.Revision(t.Context())
	check(t, err)
	check(t, c.Compact(t.Context()))
	event := firstEvent(t, c, "compact", metav1.ListOptions{ResourceVersion: fmt.Sprint(revision)})
	if event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("got %+v, want the watch to expire", event)
	}
}

func testRestore(t *testing.T, c *controlplane.ControlPlane) {
	ctx := t.Context()
	load(t, c, configMap("restore", "a", "saved"))
	backup, err := c.BackUpEtcd(ctx)
	check(t, err)
	load(t, c, slices.Repeat([]*corev1.ConfigMap{configMap("restore", "a", "lost")}, 100)...)
	before, err := c.Revision(ctx)
	check(t, err)

	check(t, c.StopAPIServer(ctx))
	check(t, c.RestoreEtcd(ctx, backup))
	load(t, c, configMap("restore", "b", "while down"))
	if after, err := c.Revision(ctx); err != nil || after >= before {
		t.Errorf("the revision went from %d to %d (%v), want it to go back", before, after, err)
	}
	check(t, c.StartAPIServer(ctx))
	for name, want := range map[string]string{"a": "saved", "b": "while down"} {
		got, err := c.Client().CoreV1().ConfigMaps("restore").Get(ctx, name, metav1.GetOptions{})
		check(t, err)
		if got.Data["value"] != want {
			t.Errorf("%s is %q, want %q", name, got.Data["value"], want)
		}
	}
}

func TestCompactWithoutWatchCache(t *testing.T) {
	testCompact(t, controlplane.New(t, controlplane.Options{NoWatchCache: true}))
}

func TestOldEtcd(t *testing.T) {
	c := controlplane.New(t, controlplane.Options{OldEtcd: true})
	load(t, c, configMap("old", "a", ""))
	if event := firstEvent(t, c, "old", streamingList()); event.Type != watch.Error {
		t.Errorf("a streaming list began with %+v, want an error", event)
	}
	testRestore(t, c)
}

func TestControllersMakeAndSchedulePods(t *testing.T) {
	c := controlplane.New(t, controlplane.Options{ControllerManager: true, Scheduler: true})
	labels := map[string]string{"app": "web"}
	load(t, c, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
			},
		},
	})
	await(t, "the scheduler's verdict on a pod", func(ctx context.Context) (bool, error) {
		pods, err := c.Client().CoreV1().Pods("default").List(ctx, metav1.ListOptions{})
		return err == nil && len(pods.Items) == 1 && len(pods.Items[0].Status.Conditions) > 0, err
	})
}

func TestStartNamesTheCause(t *testing.T) {
	_, err := controlplane.Start(t.Context(), controlplane.Options{APIServerFlags: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("with a bad flag: got %v", err)
	}
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	_, err = controlplane.Start(t.Context(), controlplane.Options{Scheduler: true})
	if !errors.Is(err, controlplane.ErrNotInstalled) || !strings.Contains(err.Error(), "kube-scheduler") {
		t.Errorf("with no scheduler: got %v", err)
	}
}

func TestServersDieWithTheirParent(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no watchdog")
	}
	const roleVariable = "CONTROLPLANE_TEST_PARENT"
	if os.Getenv(roleVariable) != "" {
		c := controlplane.New(t, controlplane.Options{})
		fmt.Printf("%q %q %q\n", c.Dir(), strings.TrimPrefix(c.Config().Host, "https://"), strings.TrimPrefix(c.EtcdURL(), "http://"))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), roleVariable+"=1")
	_, err := parent.StdinPipe()
	check(t, err)
	out, err := parent.StdoutPipe()
	check(t, err)
	check(t, parent.Start())
	var dir, apiServer, etcd string
	_, err = fmt.Fscanf(bufio.NewReader(out), "%q %q %q", &dir, &apiServer, &etcd)
	check(t, err)
	check(t, parent.Process.Kill())
	_ = parent.Wait()

	for _, address := range []string{apiServer, etcd} {
		await(t, address+" to close", func(context.Context) (bool, error) {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return true, nil
			}
			return false, conn.Close()
		})
	}
	await(t, dir+" to go", func(context.Context) (bool, error) {
		_, err := os.Stat(dir)
		return errors.Is(err, os.ErrNotExist), nil
	})
}

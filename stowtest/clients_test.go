package stowtest_test

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubestow/kubestow/stowtest"
)

func TestInformerFollowsTheServerThroughAnOutage(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.putPods("a", "b")
		factory := informers.NewSharedInformerFactory(f.client, 0)
		store := factory.Core().V1().Pods().Informer().GetStore()
		ctx, cancel := context.WithCancel(f.Context())
		defer factory.Shutdown()
		defer cancel()
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())
		equal(f, "the number of pods", len(store.ListKeys()), 2)

		heal := f.Unreachable()
		f.ok(f.Delete(pod("a"), pod("b")))
		f.putPods("c")
		f.ExpireHistory()
		time.Sleep(time.Minute)
		equal(f, "the number of pods in the outage", len(store.ListKeys()), 2)
		heal()
		time.Sleep(2 * time.Minute)
		equal(f, "the keys", strings.Join(store.ListKeys(), " "), "shop/c")
	})
}

// The generated clients are the authority on plurals and scopes.
func TestEveryKindOfTheClientsetIsServed(t *testing.T) {
	run(t, runtime.ContentTypeProtobuf, func(f *fixture) {
		listed := 0
		for group, getGroup := range reflect.ValueOf(f.client).Methods() {
			if group.Name == "Discovery" || group.Type.NumIn() != 1 || group.Type.Out(0).Kind() != reflect.Interface {
				continue
			}
			for resource, getResource := range getGroup.Call(nil)[0].Methods() {
				if _, ok := resource.Type.Out(0).MethodByName("List"); !ok {
					continue
				}
				var args []reflect.Value
				if getResource.Type().NumIn() == 1 {
					args = append(args, reflect.ValueOf("shop"))
				}
				// Unlike a list, this is routed only in the right scope.
				get := getResource.Call(args)[0].MethodByName("Get")
				out := get.Call([]reflect.Value{reflect.ValueOf(f.Context()), reflect.ValueOf("x"), reflect.ValueOf(metav1.GetOptions{})})
				if err, _ := out[1].Interface().(error); err == nil || !strings.HasSuffix(err.Error(), `"x" not found`) {
					f.Errorf("%s.%s: %v", group.Name, resource.Name, err)
				}
				listed++
			}
		}
		if listed < 100 {
			f.Errorf("only %d kinds were tried", listed)
		}
	})
}

func TestDiscoveryFeedsARESTMapper(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		f.ok(f.Install(stowtest.CustomKind{Group: "example.com", Version: "v1", Kind: "Mouse", Plural: "mice", ClusterScoped: true}))
		mapper := restmapper.NewDiscoveryRESTMapper(must(restmapper.GetAPIGroupResources(f.client.Discovery())))
		for plural, want := range map[string]string{
			"endpoints":   "v1 Endpoints namespace",
			"nodes":       "v1 Node root",
			"deployments": "apps/v1 Deployment namespace",
			"ingresses":   "networking.k8s.io/v1 Ingress namespace",
			"mice":        "example.com/v1 Mouse root",
		} {
			gvk := must(mapper.KindFor(schema.GroupVersionResource{Resource: plural}))
			scope := must(mapper.RESTMapping(gvk.GroupKind())).Scope.Name()
			equal(f, plural, gvk.GroupVersion().String()+" "+gvk.Kind+" "+string(scope), want)
		}
		f.fails(meta.IsNoMatchError, errOf(mapper.KindFor(schema.GroupVersionResource{Resource: "widgets"})))
		equal(f, "the major version", must(f.client.Discovery().ServerVersion()).Major, "1")
	})
}

func TestCustomKindComesAndGoes(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		client := dynamic.NewForConfigOrDie(f.Config()).Resource(widgets.GroupVersionResource())
		list := func() error { return errOf(client.List(f.Context(), metav1.ListOptions{})) }
		f.fails(apierrors.IsNotFound, list())

		f.ok(f.Install(widgets))
		f.fails(contains("already served"), f.Install(widgets))
		f.ok(f.Put(widget("a", "text in any field")))
		w := must(client.Watch(f.Context(), metav1.ListOptions{}))
		defer w.Stop()
		f.wantEvents(w, "ADDED a")

		f.ok(f.Uninstall(widgets))
		f.wantEvents(w, "DELETED a", "closed")
		f.fails(apierrors.IsNotFound, list())
		f.fails(contains("not an installed"), f.Uninstall(widgets))

		f.ok(f.Install(widgets))
		equal(f, "the number of widgets", len(must(client.List(f.Context(), metav1.ListOptions{})).Items), 0)
	})
}

func contains(text string) func(error) bool {
	return func(err error) bool { return strings.Contains(err.Error(), text) }
}

func TestMetadataClient(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		f.ok(f.Install(widgets))
		f.ok(f.Put(pod("a"), widget("a", 1)))
		for _, gvr := range []schema.GroupVersionResource{podResource, widgets.GroupVersionResource()} {
			client := metadata.NewForConfigOrDie(f.Config()).Resource(gvr).Namespace("shop")
			equal(f, "the listed name", must(client.List(f.Context(), metav1.ListOptions{})).Items[0].Name, "a")
			w := must(client.Watch(f.Context(), streaming()))
			f.ok(client.Delete(f.Context(), "a", metav1.DeleteOptions{}))
			if gvr == podResource {
				f.wantEvents(w, "ADDED a", "end marker", "MODIFIED a", "DELETED a")
			} else {
				f.wantEvents(w, "ADDED a", "end marker", "DELETED a")
			}
			w.Stop()
		}
	})
}

func TestKubeconfigReachesTheServerOnLoopback(t *testing.T) {
	server := stowtest.NewServer()
	defer server.Close()
	f := &fixture{T: t, Server: server}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	f.ok(server.WriteKubeconfig(path))
	config := must(clientcmd.RESTConfigFromKubeConfig(must(os.ReadFile(path))))
	equal(f, "the host", config.Host, must(server.Listen()).Host)
	equal(f, "being on loopback", strings.HasPrefix(config.Host, "http://127.0.0.1:"), true)
	f.pods = kubernetes.NewForConfigOrDie(config).CoreV1().Pods("shop")
	f.putPods("a")
	f.wantList(metav1.ListOptions{}, "a")

	heal := server.Unreachable()
	if _, err := f.pods.Create(t.Context(), pod("b"), metav1.CreateOptions{}); err == nil {
		t.Error("a create succeeded in an outage")
	}
	heal()
	f.wantList(metav1.ListOptions{}, "a")

	server.Close()
	f.fails(contains("closed"), errOf(server.Listen()))
}

func TestCloseEndsRequestsInProgress(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		w := f.watchFromNow()
		f.Inject(anything, stowtest.Mute())
		f.Inject(anything, stowtest.Delay(time.Hour))
		failed := make(chan error)
		go func() { failed <- errOf(f.pods.Create(f.Context(), pod("a"), metav1.CreateOptions{})) }()
		synctest.Wait()
		start := time.Now()
		f.Close()
		equal(f, "the time that Close took", time.Since(start), 0)
		equal(f, "the stats", f.Stats(), stowtest.Stats{Requests: 2})
		f.fails(contains("EOF"), <-failed)
		f.wantEvents(w, "closed")
	})
}

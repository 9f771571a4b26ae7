package stowcache_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowcache"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	goleak.VerifyTestMain(m)
}

// withServer runs a test on fake time, which also fails it if a goroutine is left.
func withServer(t *testing.T, test func(*testing.T, *stowtest.Server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := stowtest.NewServer()
		t.Cleanup(server.Close)
		test(t, server)
	})
}

func newCache(t *testing.T, server *stowtest.Server, options cache.Options, own ...kubestow.Option) cache.Cache {
	t.Helper()
	c, err := stowcache.NewWith(own...)(server.Config(), options)
	must(t, err)
	return c
}

func startCache(t *testing.T, server *stowtest.Server, options cache.Options, own ...kubestow.Option) cache.Cache {
	t.Helper()
	c := newCache(t, server, options, own...)
	start(t, c)
	return c
}

// start runs a cache or a manager until stop is called, or the test ends.
func start(t *testing.T, runnable interface{ Start(context.Context) error }) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := runnable.Start(ctx); err != nil {
			t.Errorf("Start: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	synctest.Wait()
	return stop
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantCause(t *testing.T, err error, want health.Cause) {
	t.Helper()
	if health.CauseOf(err) != want || client.IgnoreNotFound(err) == nil {
		t.Errorf("got the error %v, want one with the cause %s that is not NotFound", err, want)
	}
}

func named(namespace, name string) client.ObjectKey {
	return client.ObjectKey{Namespace: namespace, Name: name}
}

// pod takes its labels as pairs of key and value.
func pod(namespace, name string, labels ...string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	for pair := range slices.Chunk(labels, 2) {
		metav1.SetMetaDataLabel(&p.ObjectMeta, pair[0], pair[1])
	}
	return p
}

func unstructuredPod() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Pod"}}
}

func podMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
}

func keysOf(t *testing.T, reader client.Reader, list client.ObjectList, options ...client.ListOption) (keys []string) {
	t.Helper()
	must(t, reader.List(t.Context(), list, options...))
	must(t, meta.EachListItem(list, func(item runtime.Object) error {
		keys = append(keys, toolscache.MetaObjectToName(item.(client.Object)).String())
		return nil
	}))
	return keys
}

func podKeys(t *testing.T, reader client.Reader, options ...client.ListOption) []string {
	t.Helper()
	return keysOf(t, reader, &corev1.PodList{}, options...)
}

func status(t *testing.T, c cache.Cache) []health.Watch {
	t.Helper()
	reporter, err := stowcache.Reporter(c)
	must(t, err)
	return reporter.Status()
}

func inNamespaces(names ...string) map[string]cache.Config {
	configs := map[string]cache.Config{}
	for _, name := range names {
		configs[name] = cache.Config{}
	}
	return configs
}

// A journal gathers lines from any goroutine. It is also an event handler.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(format string, values ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf(format, values...))
}

// take returns the lines since the last call, once everything has settled.
func (j *journal) take() []string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	return lines
}

func (j *journal) logger() logr.Logger {
	return funcr.New(func(_, line string) { j.add("%s", line) }, funcr.Options{})
}

func (j *journal) note(event string, object any) {
	j.add("%s %s", event, toolscache.MetaObjectToName(object.(client.Object)))
}

func (j *journal) OnAdd(object any, _ bool) { j.note("add", object) }

func (j *journal) OnUpdate(old, current any) {
	if old == current {
		j.note("resync", current)
	} else {
		j.note("update", current)
	}
}

func (j *journal) OnDelete(object any) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		j.note("tombstone", tombstone.Obj)
	} else {
		j.note("delete", object)
	}
}

func listen(t *testing.T, c cache.Cache, object client.Object) (cache.Informer, *journal) {
	t.Helper()
	informer, err := c.GetInformer(t.Context(), object)
	must(t, err)
	events := new(journal)
	_, err = informer.AddEventHandler(events)
	must(t, err)
	return informer, events
}

// A widget is a custom resource. Its list holds pointers, as a few projects' do.
type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int `json:"size"`
}

type widgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []*widget `json:"items"`
}

func (w *widget) DeepCopyObject() runtime.Object {
	return &widget{w.TypeMeta, *w.DeepCopy(), w.Size}
}

func (l *widgetList) DeepCopyObject() runtime.Object {
	copied := &widgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		copied.Items = append(copied.Items, item.DeepCopyObject().(*widget))
	}
	return copied
}

func widgets() stowtest.CustomKind {
	return stowtest.CustomKind{Group: "example.com", Version: "v1", Kind: "Widget"}
}

// schemeWith returns the built-in kinds, with widget as the Go type of a custom one.
func schemeWith(t *testing.T, kind stowtest.CustomKind) *runtime.Scheme {
	s := runtime.NewScheme()
	must(t, scheme.AddToScheme(s))
	version := kind.GroupVersionKind().GroupVersion()
	s.AddKnownTypeWithName(version.WithKind(kind.Kind), &widget{})
	s.AddKnownTypeWithName(version.WithKind(kind.Kind+"List"), &widgetList{})
	metav1.AddToGroupVersion(s, version)
	return s
}

func custom(kind stowtest.CustomKind, name string, size any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"size": size}}
	object.SetGroupVersionKind(kind.GroupVersionKind())
	object.SetNamespace("shop")
	object.SetName(name)
	return object
}

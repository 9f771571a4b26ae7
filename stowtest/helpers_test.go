package stowtest_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/stowtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	podResource = corev1.SchemeGroupVersion.WithResource("pods")
	widgets     = stowtest.CustomKind{Group: "example.com", Version: "v1", Kind: "Widget", StatusSubresource: true}
	anything    = stowtest.Match{}
)

// fixture is a server on fake time with a client for it.
type fixture struct {
	*testing.T
	*stowtest.Server
	client kubernetes.Interface
	pods   typedcorev1.PodInterface // in the namespace "shop"
}

func run(t *testing.T, mediaType string, test func(f *fixture), opts ...stowtest.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := stowtest.NewServer(opts...)
		t.Cleanup(server.Close)
		config := server.Config()
		config.ContentType = mediaType
		client := kubernetes.NewForConfigOrDie(config)
		test(&fixture{T: t, Server: server, client: client, pods: client.CoreV1().Pods("shop")})
	})
}

// inBothEncodings runs test once with JSON and once with protobuf.
func inBothEncodings(t *testing.T, test func(f *fixture), opts ...stowtest.Option) {
	t.Helper()
	t.Run("json", func(t *testing.T) { run(t, runtime.ContentTypeJSON, test, opts...) })
	t.Run("protobuf", func(t *testing.T) { run(t, runtime.ContentTypeProtobuf, test, opts...) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) fails(is func(error) bool, err error) {
	f.Helper()
	if err == nil || !is(err) {
		f.Fatalf("not the expected error: %v", err)
	}
}

func equal[T comparable](f *fixture, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
}

func widget(name string, size any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Widget",
		"metadata": map[string]any{"namespace": "shop", "name": name},
		"spec":     map[string]any{"size": size},
	}}
}

func (f *fixture) putPods(names ...string) {
	f.Helper()
	for _, name := range names {
		f.ok(f.Put(pod(name)))
	}
}

func (f *fixture) version() string { return fmt.Sprint(f.Revision()) }

func (f *fixture) listErr() error { return errOf(f.pods.List(f.Context(), metav1.ListOptions{})) }

func (f *fixture) wantList(opts metav1.ListOptions, want ...string) *corev1.PodList {
	f.Helper()
	list, err := f.pods.List(f.Context(), opts)
	f.ok(err)
	var got []string
	for _, p := range list.Items {
		got = append(got, p.Name)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("listed %q, want %q", got, want)
	}
	return list
}

func streaming() metav1.ListOptions {
	return metav1.ListOptions{
		SendInitialEvents: new(true), AllowWatchBookmarks: true,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}
}

func (f *fixture) watch(opts metav1.ListOptions) watch.Interface {
	f.Helper()
	w, err := f.pods.Watch(f.Context(), opts)
	f.ok(err)
	f.Cleanup(w.Stop)
	return w
}

func (f *fixture) watchFromNow() watch.Interface {
	return f.watch(metav1.ListOptions{ResourceVersion: f.version()})
}

// wantEvents checks all that w delivers without time passing.
func (f *fixture) wantEvents(w watch.Interface, want ...string) {
	f.Helper()
	var got []string
	for more := true; more; {
		synctest.Wait()
		select {
		case e, open := <-w.ResultChan():
			got, more = append(got, describe(e)), open
		default:
			more = false
		}
	}
	if !slices.Equal(got, want) {
		f.Fatalf("events are %q, want %q", got, want)
	}
}

func describe(e watch.Event) string {
	switch e.Type {
	case "":
		return "closed"
	case watch.Error:
		return fmt.Sprint("ERROR ", e.Object.(*metav1.Status).Code)
	}
	object := must(meta.Accessor(e.Object))
	switch {
	case object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
		return "end marker"
	case e.Type == watch.Bookmark:
		return "BOOKMARK " + object.GetResourceVersion()
	}
	return string(e.Type) + " " + object.GetName()
}

// raw returns a response with its body as sent, and the error that ended it.
func (f *fixture) raw(path string, header http.Header) (http.Header, []byte, error) {
	config := f.Config()
	req := must(http.NewRequestWithContext(f.Context(), http.MethodGet, config.Host+path, nil))
	if header != nil {
		req.Header = header
	}
	response, err := must(rest.HTTPClientFor(config)).Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return response.Header, body, err
}

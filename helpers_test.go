package kubestow_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is a server, on fake time, with what a test needs around it.
type world struct {
	*testing.T
	server *stowtest.Server
	config *rest.Config

	mu   sync.Mutex
	logs []string
}

func run(t *testing.T, test func(w *world), options ...stowtest.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := stowtest.NewServer(options...)
		t.Cleanup(server.Close)
		test(&world{T: t, server: server, config: server.Config()})
	})
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) cache(options ...kubestow.Option) *kubestow.Cache {
	w.Helper()
	log := funcr.New(func(_, line string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.logs = append(w.logs, line)
	}, funcr.Options{Verbosity: 2})
	cache, err := kubestow.New(w.config, append(options, kubestow.WithLogger(log))...)
	w.check(err)
	w.Cleanup(cache.Close)
	return cache
}

// logged returns the log lines that contain text.
func (w *world) logged(text string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.logs), func(line string) bool { return !strings.Contains(line, text) })
}

func (w *world) client() kubernetes.Interface { return kubernetes.NewForConfigOrDie(w.config) }

func (w *world) put(objects ...runtime.Object) {
	w.Helper()
	w.check(w.server.Put(objects...))
}

func (w *world) remove(objects ...runtime.Object) {
	w.Helper()
	w.check(w.server.Delete(objects...))
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// gap runs f while no watch can hear of it, and then forces a relist.
func (w *world) gap(f func()) {
	heal := w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.HoldEvents())
	synctest.Wait()
	f()
	w.server.ExpireHistory()
	w.server.CloseWatches(stowtest.Match{})
	synctest.Wait()
	heal()
	w.wait(5 * time.Second)
}

func (w *world) requests(verb string) int { return len(w.server.Requests(stowtest.Match{Verb: verb})) }

func watch[T any, P kubestow.ObjectPointer[T]](w *world, cache *kubestow.Cache, options ...kubestow.WatchOption) *kubestow.Mirror[T] {
	w.Helper()
	mirror, err := kubestow.Watch[T, P](w.Context(), cache, options...)
	w.check(err)
	synctest.Wait()
	return mirror
}

func snapshot[T any](w *world, mirror *kubestow.Mirror[T], options ...kubestow.SnapshotOption) *kubestow.Snapshot[T] {
	w.Helper()
	snap, err := mirror.Snapshot(w.Context(), options...)
	w.check(err)
	return snap
}

func list[T any](w *world, snap *kubestow.Snapshot[T], filters ...kubestow.Filter) []*T {
	w.Helper()
	objects, err := snap.List(filters...)
	w.check(err)
	return slices.Collect(objects)
}

func keys[T any](w *world, snap *kubestow.Snapshot[T], filters ...kubestow.Filter) (keys []string) {
	w.Helper()
	refs, err := snap.Refs(filters...)
	w.check(err)
	for ref := range refs {
		keys = append(keys, ref.Key().String())
	}
	return keys
}

func (w *world) expect(got []string, want ...string) {
	w.Helper()
	if !slices.Equal(got, want) {
		w.Fatalf("got  %q\nwant %q", got, want)
	}
}

func (w *world) expectCause(err error, want health.Cause) {
	w.Helper()
	if health.CauseOf(err) != want {
		w.Fatalf("got %v, want the cause %s", err, want)
	}
}

func (w *world) expectServersPods(mirror *kubestow.Mirror[corev1.Pod]) {
	w.Helper()
	truth, err := w.server.List(corev1.SchemeGroupVersion.WithResource("pods"), "")
	w.check(err)
	snap := snapshot(w, mirror)
	if snap.Len() != len(truth) {
		w.Fatalf("the mirror has %d pods, and the server %d", snap.Len(), len(truth))
	}
	for _, object := range truth {
		want := object.(*corev1.Pod)
		want.TypeMeta = metav1.TypeMeta{}
		if got, err := snap.Get(want.Namespace, want.Name); err != nil || !reflect.DeepEqual(got, want) {
			w.Fatalf("%s/%s differs from the server's (%v)", want.Namespace, want.Name, err)
		}
	}
}

// pod makes a pod from "namespace/name". Its state is a label.
func pod(key, state string) *corev1.Pod {
	namespace, name, _ := strings.Cut(key, "/")
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"state": state}}}
}

func withUID(p *corev1.Pod, uid types.UID) *corev1.Pod {
	p.UID = uid
	return p
}

// A Widget is a custom resource.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int `json:"size"`
}

func (w *Widget) DeepCopyObject() runtime.Object { return &Widget{w.TypeMeta, *w.DeepCopy(), w.Size} }

func widgetKind() stowtest.CustomKind {
	return stowtest.CustomKind{Group: "example.com", Version: "v1", Kind: "Widget"}
}

func ofWidgets() kubestow.WatchOption { return kubestow.OfKind(widgetKind().GroupVersionKind()) }

// widget makes a Widget, which is malformed unless size is an int64.
func widget(key string, size any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"size": size}}
	object.SetGroupVersionKind(widgetKind().GroupVersionKind())
	meta := pod(key, fmt.Sprint(size))
	object.SetNamespace(meta.Namespace)
	object.SetName(meta.Name)
	object.SetLabels(meta.Labels)
	return object
}

// describe words a change, as in "Updated shop/web 1>2".
func describe[T any](change kubestow.Change[T]) string {
	states := change.Latest().Labels().Get("state")
	if change.Type == kubestow.Updated {
		states = change.Old.Labels().Get("state") + ">" + states
	}
	if change.Inferred {
		states += " inferred"
	}
	return fmt.Sprintf("%s %s %s", change.Type, change.Latest().Key(), states)
}

// A subscriber writes down changes.
type subscriber struct {
	stop context.CancelFunc
	gate chan struct{}

	mu   sync.Mutex
	seen []string
}

func subscribe[T any](w *world, mirror *kubestow.Mirror[T], options ...kubestow.ChangesOption) *subscriber {
	s := subscribeBlocked(w, mirror, options...)
	s.unblock()
	return s
}

// subscribeBlocked returns a subscriber that stops at its first change.
func subscribeBlocked[T any](w *world, mirror *kubestow.Mirror[T], options ...kubestow.ChangesOption) *subscriber {
	ctx, stop := context.WithCancel(w.Context())
	s := &subscriber{stop: stop, gate: make(chan struct{})}
	go func() {
		for change := range mirror.Changes(ctx, options...) {
			select {
			case <-s.gate:
			case <-ctx.Done():
			}
			s.mu.Lock()
			s.seen = append(s.seen, describe(change))
			s.mu.Unlock()
		}
	}()
	synctest.Wait()
	return s
}

func (s *subscriber) unblock() {
	close(s.gate)
	synctest.Wait()
}

// take returns what has been seen since the last call.
func (s *subscriber) take() []string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.seen
	s.seen = nil
	return seen
}

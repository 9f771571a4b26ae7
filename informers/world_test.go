package informers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is a server and its clients, on fake time.
type world struct {
	*testing.T
	server *stowtest.Server
	client kubernetes.Interface
	ctx    context.Context
	stop   context.CancelFunc
	log    logr.Logger
	logged journal
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, server: stowtest.NewServer()}
		defer w.server.Close()
		w.client = kubernetes.NewForConfigOrDie(w.server.Config())
		w.log = funcr.New(func(_, line string) { w.logged.add(line) }, funcr.Options{})
		w.ctx, w.stop = context.WithCancel(logr.NewContext(context.Background(), w.log))
		defer w.wait(0)
		defer w.stop()
		test(w)
	})
}

func (w *world) logging() informers.SharedInformerOption {
	return informers.WithOptions(kubestow.WithLogger(w.log))
}

func (w *world) factory(options ...informers.SharedInformerOption) informers.Factory {
	w.Helper()
	factory, err := informers.New(w.client, 0, append(options, w.logging())...)
	w.check(err)
	return factory
}

func (w *world) start(factory interface{ StartWithContext(context.Context) }) {
	factory.StartWithContext(w.ctx)
	w.wait(0)
}

func (w *world) run(informer cache.SharedInformer) {
	go informer.RunWithContext(w.ctx)
	w.wait(0)
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) put(objects ...runtime.Object) {
	w.Helper()
	w.check(w.server.Put(objects...))
	w.wait(0)
}

func (w *world) remove(objects ...runtime.Object) {
	w.Helper()
	w.check(w.server.Delete(objects...))
	w.wait(0)
}

// unseen makes changes that only a relist finds, and waits for that.
func (w *world) unseen(change func()) {
	heal := w.server.Inject(stowtest.Match{}, stowtest.HoldEvents())
	change()
	w.server.ExpireHistory()
	w.server.CloseWatches(stowtest.Match{})
	w.wait(0)
	heal()
	w.wait(2 * time.Minute)
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *world) expectCause(err error, want health.Cause) {
	w.Helper()
	if health.CauseOf(err) != want {
		w.Fatalf("got the error %v, want the cause %s", err, want)
	}
}

func (w *world) expectText(got any, want string) {
	w.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		w.Fatalf("%q is not in %v", want, got)
	}
}

// status returns the status of a reporter's only watch.
func (w *world) status(reporter any) health.Watch {
	w.Helper()
	watches := reporter.(health.Reporter).Status()
	w.equal("watches", len(watches), 1)
	return watches[0]
}

// pod returns a pod whose label "app" is its whole content.
func pod(key, app string) *corev1.Pod {
	namespace, name, _ := strings.Cut(key, "/")
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": app}}}
}

func app(name string) labels.Selector { return labels.SelectorFromSet(labels.Set{"app": name}) }

func byApp(object any) ([]string, error) { return []string{object.(*corev1.Pod).Labels["app"]}, nil }

func describe(object any) string {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		return "tombstone " + describe(tombstone.Obj)
	}
	accessor, err := meta.Accessor(object)
	if err != nil {
		return fmt.Sprint(object)
	}
	return cache.MetaObjectToName(accessor).String() + "=" + accessor.GetLabels()["app"]
}

// listed describes the results of a read in one line, or its error.
func listed[T any](objects []T, err error) string {
	if err != nil {
		return err.Error()
	}
	descriptions := make([]string, len(objects))
	for i, object := range objects {
		descriptions[i] = describe(object)
	}
	slices.Sort(descriptions)
	return strings.Join(descriptions, " ")
}

func errorOf[T any](_ T, err error) error { return err }

// A journal collects lines from any goroutine. It is an event handler too.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) take() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	return strings.Join(lines, "; ")
}

func (j *journal) OnAdd(object any, initial bool) {
	j.add(map[bool]string{true: "initial ", false: "add "}[initial] + describe(object))
}

func (j *journal) OnUpdate(old, current any) {
	if old == current {
		j.add("resync " + describe(current))
	} else {
		j.add("update " + describe(old) + " to " + describe(current))
	}
}

func (j *journal) OnDelete(object any) { j.add("delete " + describe(object)) }

func (w *world) record(informer cache.SharedInformer) (*journal, cache.ResourceEventHandlerRegistration) {
	w.Helper()
	events := &journal{}
	registration, err := informer.AddEventHandler(events)
	w.check(err)
	return events, registration
}

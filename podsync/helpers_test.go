package podsync_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/podsync"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is a server and a provider, on fake time.
type world struct {
	*testing.T
	server   *stowtest.Server
	provider *fakeProvider
	config   podsync.Config

	mu   sync.Mutex
	logs []string
}

func run(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, server: stowtest.NewServer(), provider: newFakeProvider(t)}
		t.Cleanup(w.server.Close)
		cache, err := kubestow.New(w.server.Config(), kubestow.WithLogger(w.logger()))
		w.check(err)
		t.Cleanup(cache.Close)
		w.config = podsync.Config{
			NodeName: "node", Provider: notifying{w.provider}, Cache: cache,
			Client: corev1client.NewForConfigOrDie(w.server.Config()),
		}
		test(w)
	})
}

func (w *world) logger() klog.Logger {
	return funcr.New(func(_, line string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.logs = append(w.logs, line)
	}, funcr.Options{Verbosity: 4})
}

func (w *world) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.logs, "\n")
}

func (w *world) start() (stop func()) {
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), w.logger()))
	result := make(chan error)
	go func() { result <- podsync.Run(ctx, w.config) }()
	stop = sync.OnceFunc(func() {
		cancel()
		w.check(<-result)
	})
	w.Cleanup(stop)
	w.settle()
	return stop
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// settle is too short for a poll, a provider's back-off or any grace period.
func (w *world) settle() { w.wait(300 * time.Millisecond) }

func (w *world) put(objects ...runtime.Object) {
	w.Helper()
	w.check(w.server.Put(objects...))
	w.settle()
}

func (w *world) edit(name string, change func(*corev1.Pod)) {
	w.Helper()
	pod := w.pod(name)
	change(pod)
	w.put(pod)
}

func (w *world) delete(name string, graceSeconds int64) {
	w.Helper()
	w.check(w.config.Client.Pods("shop").Delete(w.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds}))
	w.settle()
}

// pod returns the server's pod, or nil.
func (w *world) pod(name string) *corev1.Pod {
	w.Helper()
	object, err := w.server.Get(corev1.SchemeGroupVersion.WithResource("pods"), "shop", name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	w.check(err)
	return object.(*corev1.Pod)
}

// expectStatus compares a pod's phase and reason, as in "Pending ProviderFailed".
func (w *world) expectStatus(name, want string) {
	w.Helper()
	got := "gone"
	if pod := w.pod(name); pod != nil {
		got = strings.TrimSpace(string(pod.Status.Phase) + " " + pod.Status.Reason)
	}
	if got != want {
		w.Fatalf("%s is %q, want %q\n%s", name, got, want, w.logged())
	}
}

// expectCalls compares the provider's calls that change something, since the last time.
func (w *world) expectCalls(want ...string) {
	w.Helper()
	if got := w.provider.takeCalls(); !slices.Equal(got, want) {
		w.Fatalf("the provider got %q, want %q\n%s", got, want, w.logged())
	}
}

func (w *world) expectText(text, want string) {
	w.Helper()
	if !strings.Contains(text, want) {
		w.Fatalf("want %q in:\n%s", want, text)
	}
}

func (w *world) events() string {
	w.Helper()
	events, err := w.server.List(corev1.SchemeGroupVersion.WithResource("events"), "")
	w.check(err)
	var text strings.Builder
	for _, object := range events {
		event := object.(*corev1.Event)
		fmt.Fprintf(&text, "%s %s %s: %s\n", event.InvolvedObject.UID, event.Type, event.Reason, event.Message)
	}
	return text.String()
}

func (w *world) statusWrites() int {
	return len(w.server.Requests(stowtest.Match{Verb: "update", Resource: "pods"}))
}

func newPod(name string, uid types.UID) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uid},
		Spec: corev1.PodSpec{
			NodeName: "node", RestartPolicy: corev1.RestartPolicyAlways,
			Containers: []corev1.Container{{Name: "app", Image: "app"}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.ConditionStatus {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c.Status
		}
	}
	return ""
}

// putUnreadable stores an object whose metadata can be read, and whose second field,
// a pod's spec or a Secret's data, cannot.
func (w *world) putUnreadable(object runtime.Object) {
	w.Helper()
	w.check(w.server.PutRaw(object, func(_ string, encoded []byte) []byte { return append(encoded, 0x12, 0x02, 0x0a, 0x7f) }))
	w.settle()
}

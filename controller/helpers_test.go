package controller_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMain(m *testing.M) {
	klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true))
	goleak.VerifyTestMain(m)
}

// A rig is a server on fake time, and a record of the keys that were reconciled.
type rig struct {
	*testing.T
	server *stowtest.Server

	mu   sync.Mutex
	keys []string
}

func onFakeTime(t *testing.T, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, server: stowtest.NewServer()}
		t.Cleanup(r.server.Close)
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) put(objects ...runtime.Object) {
	r.Helper()
	r.must(r.server.Put(objects...))
	synctest.Wait()
}

func (r *rig) newCache(options ...kubestow.Option) *kubestow.Cache {
	r.Helper()
	cache, err := kubestow.New(r.server.Config(), options...)
	r.must(err)
	return cache
}

func (r *rig) podsOf(ctx context.Context, cache *kubestow.Cache, options ...kubestow.WatchOption) *kubestow.Mirror[corev1.Pod] {
	r.Helper()
	pods, err := kubestow.Watch[corev1.Pod](ctx, cache, options...)
	r.must(err)
	return pods
}

func (r *rig) pods(options ...kubestow.WatchOption) *kubestow.Mirror[corev1.Pod] {
	r.Helper()
	cache := r.newCache()
	r.Cleanup(cache.Close)
	return r.podsOf(r.Context(), cache, options...)
}

// record is a reconciler.
func (r *rig) record(_ context.Context, key controller.Key) (controller.Result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keys = append(r.keys, key.String())
	return controller.Result{}, nil
}

// expect checks the keys recorded since the last call, in any order.
func (r *rig) expect(want ...string) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Sort(r.keys); !slices.Equal(r.keys, want) {
		r.Fatalf("reconciled %q, want %q", r.keys, want)
	}
	r.keys = nil
}

func (r *rig) controller(reconcile controller.Reconciler[controller.Key], options ...controller.Option) *controller.Controller[controller.Key] {
	r.Helper()
	c, err := controller.New("test", reconcile, options...)
	r.must(err)
	return c
}

// A job is a blocking call that runs in the background.
type job struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (r *rig) start(run func(context.Context) error) *job {
	ctx, cancel := context.WithCancel(r.Context())
	j := &job{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(j.done)
		j.err = run(ctx)
	}()
	r.Cleanup(func() { <-j.done })
	synctest.Wait()
	return j
}

func (j *job) stop() error {
	j.cancel()
	<-j.done
	return j.err
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func key(text string) controller.Key {
	namespace, name, _ := strings.Cut(text, "/")
	return controller.Key{Namespace: namespace, Name: name}
}

func pod(text string, edits ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: key(text).Namespace, Name: key(text).Name}}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func onNode(name string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.NodeName = name }
}

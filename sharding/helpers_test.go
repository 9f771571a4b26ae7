package sharding_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/sharding"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMain(m *testing.M) {
	klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true))
	goleak.VerifyTestMain(m)
}

const (
	settling = 12 * time.Second // Enough for any handover, and less than a Lease's duration.
	takeover = 22 * time.Second // Enough for a Lease to expire once, but not twice.
)

// A rig is a server on fake time, with a pod in each of some namespaces.
type rig struct {
	*testing.T
	server  *stowtest.Server
	options sharding.Config
	keys    []types.NamespacedName
}

func onFakeTime(t *testing.T, test func(*rig), options ...stowtest.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, server: stowtest.NewServer(options...), options: sharding.Config{Namespace: "ops", Name: "test", Shards: 6}}
		t.Cleanup(r.server.Close)
		for i := range 40 {
			r.keys = append(r.keys, types.NamespacedName{Namespace: fmt.Sprintf("%d-team", i), Name: "web"})
		}
		r.putPods("first")
		test(r)
	})
}

// onBothServers runs a test with and without a server that honours shardSelector.
func onBothServers(t *testing.T, test func(*rig)) {
	t.Run("local", func(t *testing.T) { onFakeTime(t, test) })
	t.Run("server", func(t *testing.T) { onFakeTime(t, test, stowtest.WithSharding()) })
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func metaOf(key types.NamespacedName) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
}

func (r *rig) putPods(node string) {
	for _, key := range r.keys {
		r.must(r.server.Put(&corev1.Pod{ObjectMeta: metaOf(key), Spec: corev1.PodSpec{NodeName: node}}))
	}
	synctest.Wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// A replica is a running Coordinator, whose requests fail while it is cut off.
type replica struct {
	*sharding.Coordinator
	cutOff atomic.Bool
	next   http.RoundTripper
	cancel context.CancelFunc
	wait   func() error
}

func (p *replica) RoundTrip(request *http.Request) (*http.Response, error) {
	if p.cutOff.Load() {
		return nil, errors.New("cut off")
	}
	return p.next.RoundTrip(request)
}

func (p *replica) stop() error {
	p.cancel()
	return p.wait()
}

func (r *rig) start() *replica {
	r.Helper()
	p, config := &replica{}, r.server.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		p.next = next
		return p
	})
	var err error
	p.Coordinator, err = sharding.New(config, r.options)
	r.must(err)
	ctx, cancel := context.WithCancel(r.Context())
	result := make(chan error, 1)
	go func() { result <- p.Run(ctx) }()
	p.cancel, p.wait = cancel, sync.OnceValue(func() error { return <-result })
	r.Cleanup(func() { _ = p.stop() })
	return p
}

// join starts a replica, and lets the shards move.
func (r *rig) join() *replica {
	p := r.start()
	pass(settling)
	return p
}

func (p *replica) owns(key types.NamespacedName) bool {
	owned, _ := sharding.Wrap(p.Coordinator, func(context.Context, types.NamespacedName) (bool, error) {
		return true, nil
	})(context.Background(), key)
	return owned
}

// expectEven checks that each shard is held once, and that the replicas hold as many.
func (r *rig) expectEven(replicas ...*replica) {
	r.Helper()
	var all []int
	for _, p := range replicas {
		status := p.Status()
		if all = append(all, status.Held...); len(status.Held) != status.Shards/len(replicas) || status.Replicas != len(replicas) {
			r.Fatalf("one of %d replicas has the status %+v", len(replicas), status)
		}
	}
	if slices.Sort(all); len(slices.Compact(all)) != r.options.Shards {
		r.Fatalf("the shards held are %v", all)
	}
}

func watch[T any, P kubestow.ObjectPointer[T]](r *rig, p *replica, options ...kubestow.Option) *kubestow.Mirror[T] {
	r.Helper()
	cache, err := kubestow.New(r.server.Config(), append(options, p.CacheOption())...)
	r.must(err)
	r.Cleanup(cache.Close)
	mirror, err := kubestow.Watch[T, P](r.Context(), cache)
	r.must(err)
	return mirror
}

// A tally counts things from any goroutine.
type tally[K comparable] struct {
	mu     sync.Mutex
	counts map[K]int
}

func (t *tally[K]) add(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[K]int{}
	}
	t.counts[key]++
}

// take returns the counts since it was last called.
func (t *tally[K]) take() map[K]int {
	synctest.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	defer clear(t.counts)
	return maps.Clone(t.counts)
}

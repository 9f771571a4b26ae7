package informer

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/collection"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/notify"
	"github.com/kubestow/kubestow/internal/scan"
	"github.com/kubestow/kubestow/internal/scope"
	"github.com/kubestow/kubestow/internal/table"
)

// newInformer returns an Informer on a watch that never runs, and holds one pod.
func newInformer(t *testing.T, synced <-chan struct{}) *Informer {
	watch := engine.New(engine.Config{}).NewWatch(engine.Spec{ObjectType: &corev1.Pod{}})
	row := collection.RowOf(new(table.Builder), "x", &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "x"}})
	watch.View().Collection().TryUpdate(nil, func(tx *collection.Txn, _ **scope.Scope) {
		tx.Put(row, false)
		tx.Open()
	})
	var running sync.WaitGroup
	i := New(watch.View(), synced, &running)
	t.Cleanup(func() {
		i.Stop()
		running.Wait()
		watch.View().Collection().Close()
	})
	return i
}

func TestAHandlerLivesFromTheStartToTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		synced, adds := make(chan struct{}), make(chan any, 2)
		i := newInformer(t, synced)
		handler := cache.ResourceEventHandlerFuncs{AddFunc: func(pod any) { adds <- pod }}
		handle, err := i.AddHandler(handler, HandlerOptions{})
		if err != nil {
			t.Fatal(err)
		}
		expect := func(when string, calls int, hasSynced, done bool) {
			t.Helper()
			synctest.Wait()
			if r := handle.(*Registration); len(adds) != calls || r.HasSynced() != hasSynced || notify.IsClosed(r.ShutdownChan()) != done {
				t.Errorf("%s: %d calls, synced is %t and done is %t", when, len(adds), r.HasSynced(), notify.IsClosed(r.ShutdownChan()))
			}
		}
		expect("before the start", 0, false, false)
		if !i.Start() || i.Start() {
			t.Error("it must start exactly once")
		}
		expect("before the sync", 1, false, false)
		close(synced)
		expect("after the sync", 1, true, false)
		i.Stop()
		expect("after the stop", 1, true, true)
		if _, err := i.AddHandler(handler, HandlerOptions{}); err == nil {
			t.Error("a handler was added after the stop")
		}
	})
}

func TestIndexersAreAddedAllOrNone(t *testing.T) {
	x := newInformer(t, nil).Indexers
	good := func(any) ([]string, error) { return []string{"value"}, nil }
	func() {
		defer func() { _ = recover() }()
		t.Errorf("a panic became %v", x.Add(cache.Indexers{"a": good, "b": func(any) ([]string, error) { panic("on purpose") }}, false))
	}()
	if err := x.Add(cache.Indexers{"a": good}, false); err != nil {
		t.Fatal(err)
	}
	if err := x.Add(cache.Indexers{"a": good, "b": good}, false); err == nil || len(x.All()) != 1 {
		t.Errorf("a conflict gave %v, and left %d indexes", err, len(x.All()))
	}
}

// entry takes a quarter of what may be released.
func entry(key string) *table.Entry {
	namespace, name, _ := strings.Cut(key, "/")
	return new(table.Builder).Plain(key, &scan.Header{Namespace: []byte(namespace), Name: []byte(name)}, key, maxReleasedBytes/4)
}

func TestWhatWasReleasedFirstIsCutDownFirst(t *testing.T) {
	r := released{metadataOf: func(e *table.Entry) *table.Entry { return e.Holding(nil, 0) }}
	keys := []string{"c/1", "c/2", "a/1", "a/2", "b/1", "b/2"}
	for _, key := range keys {
		if forgotten := r.add(entry(key)); len(forgotten) > 0 {
			t.Errorf("it forgot %v", forgotten)
		}
	}
	for i, key := range keys {
		if last := r.take(entry(key)); last.Entry == nil || last.metadataOnly != (i < 3) {
			t.Errorf("%s is %+v", key, last)
		}
	}
	if r.bytes != 0 || r.large.Len() != 0 {
		t.Errorf("%d bytes and %d large objects are left", r.bytes, r.large.Len())
	}
}

func TestTheNamespaceThatLeftFirstIsForgottenFirst(t *testing.T) {
	r := released{metadataOf: func(*table.Entry) *table.Entry { return nil }}
	var forgotten []string
	for _, key := range []string{"b/1", "a/1", "b/2", "c/1"} {
		forgotten = append(forgotten, r.add(entry(key))...)
	}
	if !slices.Equal(forgotten, []string{"b"}) || r.take(entry("b/2")).Entry != nil || r.take(entry("a/1")).Entry == nil {
		t.Errorf("it forgot %v", forgotten)
	}
	if rest := r.takeAll(func(*table.Entry) bool { return true }); len(rest) != 1 || r.bytes != 0 || len(r.namespaces)+r.large.Len() != 0 {
		t.Errorf("%d objects were left, and then %d bytes in %v", len(rest), r.bytes, r.namespaces)
	}
}

package simulation

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	goruntime "runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/stowtest"
)

// These tests assert what client-go does with its defaults, right or wrong. One
// that fails after an upgrade means that the comparison in the docs is out of date.

// A peer is a client-go informer on the ConfigMaps of a server.
type peer struct {
	*testing.T
	ctx      context.Context // It discards logs, and ends with the test.
	server   *stowtest.Server
	client   kubernetes.Interface
	informer cache.SharedIndexInformer
	lister   corelisters.ConfigMapNamespaceLister
}

func withPeer(t *testing.T, test func(*peer)) {
	// One default handler paces errors from the real clock's start, and on fake time
	// would put the first retry off for decades.
	defaults := utilruntime.ErrorHandlers
	utilruntime.ErrorHandlers = nil                         //nolint:reassign // It is how they are configured.
	defer func() { utilruntime.ErrorHandlers = defaults }() //nolint:reassign // As above.
	synctest.Test(t, func(t *testing.T) {
		p := &peer{T: t, ctx: logr.NewContext(t.Context(), logr.Discard()), server: stowtest.NewServer()}
		t.Cleanup(func() {
			p.server.Close()
			time.Sleep(time.Minute) // Some of the peers' back-offs ignore their context.
		})
		p.client = kubernetes.NewForConfigOrDie(p.server.Config())
		p.informer = coreinformers.NewConfigMapInformer(p.client, "", 0, cache.Indexers{})
		test(p)
	})
}

func (p *peer) start() {
	p.lister = corelisters.NewConfigMapLister(p.informer.GetIndexer()).ConfigMaps("a")
	go p.informer.RunWithContext(p.ctx)
	p.wait(2 * time.Second)
}

func (p *peer) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (p *peer) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func sized(name string, size int) *corev1.ConfigMap {
	return newConfigMap(metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name)}, size)
}

func (p *peer) put(name string, size int) { p.check(p.server.Put(sized(name, size))) }

func (p *peer) wantSize(name, want string) {
	p.Helper()
	if got := must(p.lister.Get(name)).Data["size"]; got != want {
		p.Errorf("the size of %s is %s, want %s", name, got, want)
	}
}

// inGap makes changes that only a relist can find.
func (p *peer) inGap(change func()) {
	heal := p.server.Inject(stowtest.Match{}, stowtest.HoldEvents())
	change()
	p.server.ExpireHistory()
	p.server.CloseWatches(stowtest.Match{})
	heal()
	p.wait(time.Minute)
}

// A handler notes its calls, as in "update x=1 x=2", by UID and size.
type handler struct {
	mu      sync.Mutex
	calls   []string
	blocked chan struct{} // If set, calls wait until it is closed.
}

func (h *handler) OnAdd(o any, _ bool)        { h.note("add", o) }
func (h *handler) OnUpdate(before, after any) { h.note("update", before, after) }
func (h *handler) OnDelete(o any)             { h.note("delete", o) }

func (h *handler) note(call string, objects ...any) {
	if h.blocked != nil {
		<-h.blocked
	}
	for _, o := range objects {
		if m, ok := o.(*corev1.ConfigMap); ok {
			call += fmt.Sprintf(" %s=%s", m.UID, m.Data["size"])
		} else {
			call += fmt.Sprintf(" %T", o)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, call)
}

// handle adds a handler that asks for no resync.
func (p *peer) handle(h *handler) *handler {
	must(p.informer.AddEventHandlerWithResyncPeriod(h, 0))
	return h
}

func (p *peer) wantCalls(h *handler, want ...string) {
	p.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Equal(h.calls, want) {
		p.Errorf("the calls are %q, want %q", h.calls, want)
	}
}

// restore takes x from size 1 to size 2 under one version, during an outage.
func (p *peer) restore() {
	empty := p.server.Backup()
	p.put("x", 1)
	p.wait(2 * time.Minute)
	defer p.server.Unreachable()()
	p.server.Restore(empty)
	p.put("x", 2)
	p.wait(time.Minute)
}

func TestClientGoExactUntilACallerEditsAnObject(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.put("x", 1)
		p.start()
		got, want := must(p.lister.Get("x")), must(p.client.CoreV1().ConfigMaps("a").Get(p.ctx, "x", metav1.GetOptions{}))
		if !reflect.DeepEqual(got, want) {
			p.Errorf("got %v, want %v", got, want)
		}
		got.Data["size"] = "edited"
		p.wantSize("x", "edited")
	})
}

func TestClientGoStaysWrongAfterARestore(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.start()
		p.restore()
		p.wait(24 * time.Hour)
		p.wantSize("x", "1")
	})
}

func TestClientGoAppliesARelistAtOnce(t *testing.T) {
	withPeer(t, func(p *peer) {
		const objects = 100
		putAll := func(size int) {
			for i := range objects {
				p.put(fmt.Sprint("x", i), size)
			}
		}
		// An index function runs in the middle of a write, so it can start a reader there.
		seen := make(chan []any, 1)
		read := sync.OnceFunc(func() { go func() { seen <- p.informer.GetStore().List() }() })
		p.check(p.informer.AddIndexers(cache.Indexers{"reader": func(o any) ([]string, error) {
			if o.(*corev1.ConfigMap).Data["size"] == "2" {
				read()
				goruntime.Gosched()
			}
			return nil, nil
		}}))
		putAll(1)
		p.start()
		p.inGap(func() { putAll(2) })
		listed := <-seen
		if len(listed) != objects || slices.ContainsFunc(listed, func(o any) bool { return o.(*corev1.ConfigMap).Data["size"] != "2" }) {
			p.Error("a reader saw half a relist")
		}
	})
}

func TestClientGoKeepsOrderAndEndsOnATombstone(t *testing.T) {
	withPeer(t, func(p *peer) {
		h := p.handle(&handler{blocked: make(chan struct{})})
		p.start()
		p.put("x", 1)
		p.put("x", 2)
		p.wait(time.Second)
		p.inGap(func() { p.check(p.server.Delete(sized("x", 2))) })
		close(h.blocked)
		p.wait(time.Second)
		p.wantCalls(h, "add x=1", "update x=1 x=2", "delete cache.DeletedFinalStateUnknown")
	})
}

func TestClientGoHidesARelistedChangeUnderAReusedVersion(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.informer = coreinformers.NewConfigMapInformer(p.client, "", time.Minute, cache.Indexers{})
		h := p.handle(new(handler))
		p.start()
		p.restore()
		p.wait(time.Minute)
		p.inGap(func() {})
		p.wantSize("x", "2")
		p.wantCalls(h, "add x=1")

		p.inGap(func() { p.put("x", 3) }) // A change with a new version does arrive.
		p.wantCalls(h, "add x=1", "update x=2 x=3")
	})
}

func TestClientGoReportsUnchangedObjectsOnARelist(t *testing.T) {
	withPeer(t, func(p *peer) {
		h := p.handle(new(handler))
		p.put("x", 1)
		p.start()
		p.inGap(func() {})
		p.wantCalls(h, "add x=1", "update x=1 x=1")
	})
}

func TestClientGoUpdatesAcrossTwoUIDs(t *testing.T) {
	withPeer(t, func(p *peer) {
		h := p.handle(new(handler))
		p.put("x", 1)
		p.start()
		successor := sized("x", 2)
		successor.UID = "successor"
		p.inGap(func() { p.check(p.server.Put(successor)) })
		p.wantCalls(h, "add x=1", "update x=1 successor=2")
	})
}

func TestClientGoQueuesEveryEventForABlockedHandler(t *testing.T) {
	withPeer(t, func(p *peer) {
		quick, stuck := p.handle(new(handler)), p.handle(&handler{blocked: make(chan struct{})})
		p.put("x", 0)
		p.start()
		want := []string{"add x=0"}
		for size := 1; size <= 512; size++ { // 32 MiB of states, of one object.
			next := sized("x", size)
			next.BinaryData = map[string][]byte{"filler": make([]byte, 64<<10)}
			p.check(p.server.Put(next))
			want = append(want, fmt.Sprintf("update x=%d x=%d", size-1, size))
		}
		p.wait(time.Second)
		p.wantCalls(quick, want...)
		close(stuck.blocked)
		p.wait(time.Second)
		p.wantCalls(stuck, want...)
	})
}

func TestClientGoNeverSyncsPastOneBadObject(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.put("good", 1)
		p.check(p.server.PutRaw(sized("bad", 1), func(mediaType string, encoded []byte) []byte {
			if mediaType == "application/json" {
				return append(encoded[:len(encoded)-1], `,"immutable":"text"}`...)
			}
			return append(encoded, 4<<3|2, 0) // The same in protobuf.
		}))
		p.start()
		p.wait(time.Hour)
		if _, err := p.lister.Get("good"); p.informer.HasSynced() || !apierrors.IsNotFound(err) {
			p.Errorf("synced is %t, and the good object gives %v", p.informer.HasSynced(), err)
		}
	})
}

func TestClientGoWaitsWithoutACauseWhenForbidden(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.server.Inject(stowtest.Match{Resource: "configmaps"}, stowtest.Status(http.StatusForbidden))
		p.start()
		ctx, cancel := context.WithTimeout(p.ctx, time.Hour)
		defer cancel()
		if cache.WaitForCacheSync(ctx.Done(), p.informer.HasSynced) || ctx.Err() == nil {
			p.Error("the wait ended before its deadline")
		}
	})
}

func TestClientGoStaysOnAMuteWatch(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.put("x", 1)
		p.start()
		p.server.Inject(stowtest.Match{}, stowtest.Mute().Times(1))
		p.put("x", 2)
		p.wait(24 * time.Hour)
		p.wantSize("x", "1")
	})
}

func TestClientGoMissesItsOwnWrite(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.start()
		p.server.Inject(stowtest.Match{}, stowtest.DelayEvents(2*time.Second))
		must(p.client.CoreV1().ConfigMaps("a").Create(p.ctx, sized("x", 1), metav1.CreateOptions{}))
		if _, err := p.lister.Get("x"); !apierrors.IsNotFound(err) {
			p.Errorf("got %v, want NotFound", err)
		}
	})
}

func TestClientGoWatchesUntilTheInformerStops(t *testing.T) {
	withPeer(t, func(p *peer) {
		var stop context.CancelFunc
		p.ctx, stop = context.WithCancel(p.ctx)
		defer stop()
		registration := must(p.informer.AddEventHandler(new(handler)))
		p.start()
		p.check(p.informer.RemoveEventHandler(registration))
		p.wantWatches(1)
		stop()
		p.wantWatches(0)
	})
}

func (p *peer) wantWatches(want int) {
	p.Helper()
	p.wait(time.Minute)
	if got := p.server.Stats().OpenWatches; got != want {
		p.Errorf("%d watches are open, want %d", got, want)
	}
}

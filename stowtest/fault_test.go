package stowtest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/kubestow/kubestow/stowtest"
)

func TestFaultsThatFailAListHeal(t *testing.T) {
	for name, tc := range map[string]struct {
		fault stowtest.Fault
		is    func(error) bool
	}{
		"401":        {stowtest.Status(401), apierrors.IsUnauthorized},
		"403":        {stowtest.Status(403), contains(`cannot list resource "pods" in API group "" in the namespace "shop"`)},
		"404":        {stowtest.Status(404), apierrors.IsNotFound},
		"409":        {stowtest.Status(409), apierrors.IsConflict},
		"410":        {stowtest.Status(410), apierrors.IsResourceExpired},
		"429":        {stowtest.Status(429), apierrors.IsTooManyRequests},
		"500":        {stowtest.Status(500), apierrors.IsInternalError},
		"503":        {stowtest.Status(503), apierrors.IsServiceUnavailable},
		"gateway":    {stowtest.ProxyPage(502), contains("<html>")},
		"portal":     {stowtest.ProxyPage(200), contains("text/html")},
		"wrong type": {stowtest.WrongContentType("text/css"), contains("text/css")},
		"drop":       {stowtest.Drop(), contains("EOF")},
		"truncate":   {stowtest.Truncate(), contains("unexpected EOF")},
		"garble": {stowtest.Garble(), func(err error) bool {
			return contains("invalid character")(err) || contains("proto")(err)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothEncodings(t, func(f *fixture) {
				heal := f.Inject(anything, tc.fault)
				f.fails(tc.is, f.listErr())
				f.putPods("a", "b", "c")
				f.fails(tc.is, f.listErr())
				heal()
				heal()
				f.wantList(metav1.ListOptions{}, "a", "b", "c")
			})
		})
	}
}

func TestMatchScopesAFault(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		for m, want := range map[stowtest.Match]string{
			{}:                             "list all get deployments discovery",
			{Verb: "list"}:                 "list all deployments",
			{Resource: "pods"}:             "list all get",
			{Resource: "deployments.apps"}: "deployments",
			{Resource: "deployments.x"}:    "",
			{Namespace: "shop"}:            "list get",

			{Verb: "get", Resource: "pods", Namespace: "shop"}: "get",
		} {
			heal := f.Inject(m, stowtest.Status(403))
			var refused []string
			note := func(name string, err error) {
				if apierrors.IsForbidden(err) {
					refused = append(refused, name)
				}
			}
			note("list", f.listErr())
			note("all", errOf(f.client.CoreV1().Pods("").List(f.Context(), metav1.ListOptions{})))
			note("get", errOf(f.pods.Get(f.Context(), "a", metav1.GetOptions{})))
			note("deployments", errOf(f.client.AppsV1().Deployments("bank").List(f.Context(), metav1.ListOptions{})))
			note("discovery", errOf(f.client.Discovery().ServerVersion()))
			equal(f, fmt.Sprintf("what %+v refuses", m), strings.Join(refused, " "), want)
			heal()
		}
	})
}

func TestLimitedFaultsMakeASequence(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		f.Inject(anything, stowtest.Status(401).Times(0))
		f.Inject(anything, stowtest.Status(500).Times(2))
		f.Inject(anything, stowtest.Status(403).Times(1))
		f.fails(apierrors.IsInternalError, f.listErr())
		f.fails(apierrors.IsInternalError, f.listErr())
		f.fails(apierrors.IsForbidden, f.listErr())
		f.ok(f.listErr())
	})
}

func TestThrottleMakesClientsWait(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.Inject(anything, stowtest.Throttle(2500*time.Millisecond).Times(2))
		start := time.Now()
		f.ok(f.listErr())
		equal(f, "the wait", time.Since(start), 6*time.Second)
	})
}

func TestDelayLastsUntilItsTimeOrHealing(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		heal := f.Inject(anything, stowtest.Delay(time.Minute))
		start := time.Now()
		f.ok(f.listErr())
		equal(f, "the delay", time.Since(start), time.Minute)
		time.AfterFunc(time.Second, heal)
		f.ok(f.listErr())
		equal(f, "both delays", time.Since(start), time.Minute+time.Second)
	})
}

func TestUnreachableCutsAndRefuses(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		w := f.watchFromNow()
		first, second := f.Unreachable(), f.Unreachable()
		f.wantEvents(w, "closed")
		equal(f, "the number of connections", f.Stats().OpenConnections, 0)
		first()
		first()
		f.fails(utilnet.IsConnectionRefused, f.listErr())
		second()
		f.ok(f.listErr())
	})
}

func TestHoldEventsKeepsBackChangesAndBookmarks(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.putPods("a")
		open := f.watch(metav1.ListOptions{ResourceVersion: f.version(), AllowWatchBookmarks: true})
		heal := f.Inject(anything, stowtest.HoldEvents())
		later := f.watch(streaming())
		f.putPods("b")
		time.Sleep(90 * time.Second)
		f.wantEvents(open)
		f.wantEvents(later, "ADDED a", "end marker")
		heal()
		f.wantEvents(open, "ADDED b", "BOOKMARK "+f.version())
		f.wantEvents(later, "ADDED b", "BOOKMARK "+f.version())
	})
}

func TestDelayEventsDelaysEachByTheSameTime(t *testing.T) {
	run(t, runtime.ContentTypeProtobuf, func(f *fixture) {
		w := f.watchFromNow()
		f.Inject(anything, stowtest.DelayEvents(2*time.Second))
		f.putPods("a", "b")
		time.Sleep(time.Second)
		f.putPods("c")
		f.wantEvents(w)
		time.Sleep(time.Second)
		f.wantEvents(w, "ADDED a", "ADDED b")
		time.Sleep(time.Second)
		f.wantEvents(w, "ADDED c")
	})
}

func TestMuteOutlastsTheTimeout(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		opts := metav1.ListOptions{ResourceVersion: f.version(), TimeoutSeconds: new(int64(10)), AllowWatchBookmarks: true}
		muted := f.watch(opts)
		heal := f.Inject(anything, stowtest.Mute().Times(1))
		spared := f.watch(opts)
		f.putPods("a")
		time.Sleep(time.Hour)
		f.wantEvents(muted)
		f.wantEvents(spared, "ADDED a", "BOOKMARK "+f.version(), "closed")
		heal()
		f.wantEvents(muted, "closed")
	})
}

func TestCloseWatchesEndsThoseThatMatchCleanly(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		spared := f.watchFromNow()
		time.AfterFunc(time.Second, func() { f.CloseWatches(stowtest.Match{Resource: "nodes"}) })
		start := time.Now()
		_, _, err := f.raw("/api/v1/nodes?watch=true", nil)
		f.ok(err)
		equal(f, "the watch's life", time.Since(start), time.Second)
		f.wantEvents(spared)
	})
}

func TestDamageReachesOpenWatchesOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		fault stowtest.Fault
		want  []string
	}{
		"truncate":    {stowtest.Truncate(), []string{"closed"}},
		"garble":      {stowtest.Garble(), []string{"ERROR 500", "closed"}},
		"oversize":    {stowtest.Oversize(100), []string{"ERROR 500", "closed"}},
		"error event": {stowtest.ErrorEvent(410), []string{"ERROR 410", "closed"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothEncodings(t, func(f *fixture) {
				damaged := f.watchFromNow()
				f.Inject(anything, tc.fault.Times(1))
				spared := f.watchFromNow()
				f.putPods("a")
				f.wantEvents(damaged, tc.want...)
				f.wantEvents(spared, "ADDED a")
			})
		})
	}
}

func TestTruncateCutsHalfwayInMidObject(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		f.putPods("a", "b", "c", "d")
		f.Inject(anything, stowtest.Truncate())
		for _, query := range []string{"", "?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"} {
			_, body, err := f.raw("/api/v1/pods"+query, nil)
			equal(f, "the error", err, io.ErrUnexpectedEOF)
			text := string(body)
			if !strings.Contains(text, `"name":"b"`) || strings.Contains(text, `"name":"d"`) || strings.HasSuffix(text, "}\n") {
				f.Errorf("the body is %s", text)
			}
		}
	})
}

func TestOversizeSendsItsSize(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		const size = 1<<20 + 1
		f.Inject(anything, stowtest.Oversize(size))
		for _, accept := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
			_, body, err := f.raw("/api/v1/pods?watch=true&timeoutSeconds=1", http.Header{"Accept": {accept}})
			f.ok(err)
			equal(f, "the amount of filler", strings.Count(string(body), "x"), size)
		}
	})
}

func TestStreamingListFaultsSpareOtherRequests(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.putPods("a")
		for _, fault := range []stowtest.Fault{stowtest.RefuseStreamingLists(), stowtest.FailStreamingLists(), stowtest.OmitEndMarker()} {
			f.Inject(anything, fault.Times(1))
			f.wantList(metav1.ListOptions{}, "a")
			f.wantEvents(f.watchFromNow())
		}
		f.fails(apierrors.IsInvalid, errOf(f.pods.Watch(f.Context(), streaming())))
		f.wantEvents(f.watch(streaming()), "ERROR 500", "closed")
		f.wantEvents(f.watch(streaming()), "ADDED a")
		f.wantEvents(f.watch(streaming()), "ADDED a", "end marker")
	})
}

func TestLagFreezesCachedReadsOnly(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.putPods("a")
		frozen, open := f.version(), f.watchFromNow()
		heal := f.Inject(anything, stowtest.Lag())
		f.ok(f.Delete(pod("a")))
		f.putPods("b")

		equal(f, "the stale version", f.wantList(metav1.ListOptions{ResourceVersion: "0"}, "a").ResourceVersion, frozen)
		f.wantList(metav1.ListOptions{ResourceVersion: frozen}, "a")
		f.ok(errOf(f.pods.Get(f.Context(), "a", metav1.GetOptions{ResourceVersion: "0"})))
		f.fails(apierrors.IsTimeout, errOf(f.pods.List(f.Context(), metav1.ListOptions{ResourceVersion: f.version()})))
		stale := streaming()
		stale.ResourceVersion = "0"
		staleStream := f.watch(stale)
		f.wantEvents(staleStream, "ADDED a", "end marker")
		f.wantEvents(open)

		f.wantList(metav1.ListOptions{}, "b")
		f.wantEvents(f.watch(streaming()), "ADDED b", "end marker")

		heal()
		f.wantEvents(open, "DELETED a", "ADDED b")
		f.wantEvents(staleStream, "DELETED a", "ADDED b")
		f.wantList(metav1.ListOptions{ResourceVersion: "0"}, "b")
	})
}

func TestTrafficIsObserved(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		w := f.watch(streaming())
		f.wantEvents(w, "end marker")
		f.Inject(stowtest.Match{Verb: "list"}, stowtest.Delay(time.Second))
		var lists sync.WaitGroup
		for range 3 {
			lists.Go(func() { _ = f.listErr() })
		}
		lists.Wait()
		f.ok(f.listErr())
		equal(f, "the stats", f.Stats(), stowtest.Stats{Requests: 5, OpenConnections: 4, OpenWatches: 1, PeakLists: 3})

		watches := f.Requests(stowtest.Match{Verb: "watch"})
		equal(f, "the number of watches", len(watches), 1)
		equal(f, "the resource", watches[0].Resource, podResource)
		equal(f, "the namespace", watches[0].Namespace, "shop")
		equal(f, "the parameter", watches[0].Query.Get("sendInitialEvents"), "true")

		w.Stop()
		synctest.Wait()
		equal(f, "the number of open watches", f.Stats().OpenWatches, 0)
	})
}

package stowtest_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"

	"github.com/kubestow/kubestow/stowtest"
)

func TestPagesComeFromOneSnapshotUntilItExpires(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.putPods("a", "b", "c")
		neighbour := pod("z")
		neighbour.Namespace = "shop-2"
		f.ok(f.Put(neighbour))
		first := f.wantList(metav1.ListOptions{Limit: 1}, "a")
		f.ok(f.Delete(pod("b")))
		f.putPods("bb", "d")

		second := f.wantList(metav1.ListOptions{Limit: 1, Continue: first.Continue}, "b")
		equal(f, "the remaining count", *second.RemainingItemCount, 1)
		equal(f, "the last token", f.wantList(metav1.ListOptions{Limit: 1, Continue: second.Continue}, "c").Continue, "")

		f.putPods("e")
		f.fails(apierrors.IsResourceExpired, errOf(f.pods.List(f.Context(), metav1.ListOptions{Continue: first.Continue})))
	}, stowtest.WithHistory(3))
}

func TestAListWaitsBrieflyForItsVersion(t *testing.T) {
	run(t, runtime.ContentTypeJSON, func(f *fixture) {
		next := metav1.ListOptions{ResourceVersion: fmt.Sprint(f.Revision() + 1)}
		time.AfterFunc(2*time.Second, func() { _ = f.Put(pod("a")) })
		f.wantList(next, "a")

		start := time.Now()
		_, body, err := f.raw("/api/v1/pods?resourceVersion=99", nil)
		f.ok(err)
		equal(f, "naming the cause", bytes.Contains(body, []byte("ResourceVersionTooLarge")), true)
		equal(f, "the wait", time.Since(start), 3*time.Second)
	})
}

func TestBookmarksComeEachMinuteAndBeforeTheDeadline(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		w := f.watch(metav1.ListOptions{ResourceVersion: f.version(), AllowWatchBookmarks: true, TimeoutSeconds: new(int64(150))})
		start := time.Now()
		var seen []string
		for e := range w.ResultChan() {
			seen = append(seen, fmt.Sprint(time.Since(start), " ", describe(e)))
			f.ExpireHistory() // This moves the revision, and must leave the watch alone.
		}
		equal(f, "the events", strings.Join(seen, ", "), "1m0s BOOKMARK 1, 2m0s BOOKMARK 2, 2m28s BOOKMARK 3")
		equal(f, "the watch's life", time.Since(start), 150*time.Second)
	})
}

func TestExpireHistoryExpiresEvenTheLatestVersion(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		latest := f.version()
		f.ExpireHistory()
		f.wantEvents(f.watch(metav1.ListOptions{ResourceVersion: latest}), "ERROR 410", "closed")
		f.wantEvents(f.watchFromNow())
	})
}

func TestASlowWatchIsClosedAndDelaysNoOther(t *testing.T) {
	const history, writes = 5, 50
	run(t, runtime.ContentTypeProtobuf, func(f *fixture) {
		slow, fast := f.watchFromNow(), f.watchFromNow()
		for i := range writes {
			p := pod(fmt.Sprint(i))
			p.Annotations = map[string]string{"filler": strings.Repeat("x", 100<<10)}
			f.ok(f.Put(p))
			f.wantEvents(fast, "ADDED "+p.Name)
		}
		start, received := time.Now(), 0
		for e := range slow.ResultChan() {
			equal(f, "the event", describe(e), fmt.Sprint("ADDED ", received))
			received++
		}
		equal(f, "being closed early", received < writes && time.Since(start) == 0, true)
	}, stowtest.WithHistory(history))
}

func TestRestoreReusesRevisionsAndLeavesFutureWatchesSilent(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.putPods("a")
		backup, backedUp := f.Backup(), f.Revision()
		for range 2 {
			f.putPods("lost")
			f.ok(f.Install(widgets))
			seen, open := f.version(), f.watchFromNow()

			f.Restore(backup)
			f.wantEvents(open, "closed")
			equal(f, "the revision", f.Revision(), backedUp)
			f.wantList(metav1.ListOptions{}, "a")
			f.fails(contains("not served"), f.Put(widget("a", 1)))

			resumed := f.watch(metav1.ListOptions{ResourceVersion: seen, AllowWatchBookmarks: true})
			time.Sleep(5 * time.Minute)
			f.wantEvents(resumed)
			f.putPods("missed-1", "missed-2", "noticed")
			f.wantEvents(resumed, "ADDED noticed")
			f.Restore(backup)
		}
	})
}

func TestLargeListsAreGzipped(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		p := pod("a")
		p.Annotations = map[string]string{"filler": strings.Repeat("x", 128<<10)}
		f.ok(f.Put(p, pod("b")))
		f.wantList(metav1.ListOptions{}, "a", "b")
		header, body, err := f.raw("/api/v1/pods", http.Header{"Accept-Encoding": {"gzip"}})
		f.ok(err)
		equal(f, "being compressed", header.Get("Content-Encoding") == "gzip" && len(body) < 10<<10, true)
	})
}

func TestStreamingListsAreGzippedInMembers(t *testing.T) {
	inBothEncodings(t, func(f *fixture) {
		f.putPods("a")
		w := f.watch(streaming())
		f.wantEvents(w, "ADDED a", "end marker")

		time.AfterFunc(time.Second, func() { _ = f.Put(pod("b")) })
		_, body, err := f.raw("/api/v1/pods?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&timeoutSeconds=2",
			http.Header{"Accept-Encoding": {"gzip"}})
		f.ok(err)
		f.wantEvents(w, "ADDED b")
		members := 0
		for rest := bytes.NewReader(body); rest.Len() > 0; members++ {
			member := must(gzip.NewReader(rest))
			member.Multistream(false)
			equal(f, "the number of events in a member", bytes.Count(must(io.ReadAll(member)), []byte("\n")), 1)
		}
		equal(f, "the number of members", members, 2)
	}, stowtest.WithStreamingListCompression())
}

func TestShardsPartitionAResource(t *testing.T) {
	const (
		low  = "shardRange(object.metadata.uid, '0x0000000000000000', '0x8000000000000000')"
		high = "shardRange(object.metadata.uid, '0x8000000000000000', '0x10000000000000000')"
	)
	inBothEncodings(t, func(f *fixture) {
		w := f.watch(metav1.ListOptions{ShardSelector: low})
		all := strings.Split("abcdefghijklmnop", "")
		f.putPods(all...)
		var inLow, inHigh, events []string
		for _, p := range f.wantList(metav1.ListOptions{ShardSelector: low + " || " + high}, all...).Items {
			if sharding.HashField(string(p.UID)) < "8" {
				inLow, events = append(inLow, p.Name), append(events, "ADDED "+p.Name)
			} else {
				inHigh = append(inHigh, p.Name)
			}
		}
		equal(f, "both shards being used", len(inLow) > 0 && len(inHigh) > 0, true)
		equal(f, "the echo", f.wantList(metav1.ListOptions{ShardSelector: low}, inLow...).ShardInfo.Selector, low)
		f.wantList(metav1.ListOptions{ShardSelector: high}, inHigh...)
		f.wantEvents(w, events...)
		f.fails(apierrors.IsBadRequest, errOf(f.pods.List(f.Context(), metav1.ListOptions{ShardSelector: "half"})))
	}, stowtest.WithSharding())
}

package kubestow_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/stowtest"
)

// These tests hold the cache to what servers, proxies and client-go's transport do.

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// intercept lets answer reply in the server's place. It returns nil to pass.
func (w *world) intercept(answer func(*http.Request) *http.Response) {
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			request = request.Clone(request.Context())
			if response := answer(request); response != nil {
				return response, nil
			}
			return next.RoundTrip(request)
		})
	})
}

func reply(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

func TestAThrottledPageIsAskedForAgain(t *testing.T) {
	run(t, func(w *world) {
		for i := range 40 {
			w.put(pod(fmt.Sprint("a/", i), "1"))
		}
		var firstPages, laterPages atomic.Int32
		w.intercept(func(request *http.Request) *http.Response {
			query := request.URL.Query()
			if query.Has("continue") && laterPages.Add(1)%3 != 0 {
				refusal := reply(http.StatusTooManyRequests, "")
				refusal.Header.Set("Retry-After", "1")
				return refusal
			}
			if query.Has("limit") && !query.Has("continue") {
				firstPages.Add(1)
			}
			return nil
		})
		mirror := watch[corev1.Pod](w, w.cache(kubestow.WithPageSize(2))) // It takes most of a minute.
		if w.expectServersPods(mirror); firstPages.Load() != 1 {
			w.Errorf("the list began %d times", firstPages.Load())
		}
	})
}

func TestOneRefusalOfTheCredentialsIsNotFinal(t *testing.T) {
	run(t, func(w *world) {
		w.server.Inject(stowtest.Match{Verb: "list"}, stowtest.Status(http.StatusUnauthorized).Times(1))
		if watch[corev1.Pod](w, w.cache()); len(w.logged("Request failed")) > 0 {
			w.Error(w.logged("Request failed"))
		}
	})
}

func TestAShortWatchMayWaitInTheServersQueue(t *testing.T) {
	run(t, func(w *world) {
		mirror := watch[corev1.Pod](w, w.cache())
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Delay(12*time.Second))
		w.put(&corev1.ConfigMap{ObjectMeta: pod("a/x", "1").ObjectMeta})
		if snapshot(w, mirror, kubestow.UpToDate()); len(w.logged("Listed")) != 1 {
			w.Error(w.logged(""))
		}
	})
}

func TestWritesAreTrackedBehindAProxyToAMemberCluster(t *testing.T) {
	run(t, func(w *world) {
		const root = "/apis/cluster.example.com/v1/clusters/member/proxy"
		w.intercept(func(request *http.Request) *http.Response {
			request.URL.Path = strings.TrimPrefix(request.URL.Path, root)
			return nil
		})
		w.config.Host += root
		w.config = kubestow.TrackWrites(w.config)
		mirror := watch[corev1.Pod](w, w.cache())
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.DelayEvents(2*time.Second))
		w.check(errorOf(w.client().CoreV1().Pods("a").Create(w.Context(), pod("a/x", "1"), metav1.CreateOptions{})))
		w.expectServersPods(mirror)
	})
}

func TestAKindIsMirroredFromTheResourceThatCanBeListed(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"))
		w.intercept(func(request *http.Request) *http.Response {
			if request.URL.Path != "/api/v1" {
				return nil
			}
			return reply(http.StatusOK, `{"resources": [
				{"name": "draftpods", "kind": "Pod", "namespaced": true, "verbs": ["create"]},
				{"name": "pods", "kind": "Pod", "namespaced": true, "verbs": ["list", "watch"]},
				{"name": "spentpods", "kind": "Pod", "namespaced": true, "verbs": ["create"]}]}`)
		})
		w.expectServersPods(watch[corev1.Pod](w, w.cache()))
	})
}

func TestWatchesThatStartTogetherShareTheirDiscovery(t *testing.T) {
	run(t, func(w *world) {
		var asked atomic.Int32
		w.intercept(func(request *http.Request) *http.Response {
			if request.URL.Path == "/api/v1" {
				asked.Add(1)
			}
			return nil
		})
		cache := w.cache()
		watch[corev1.Pod](w, cache)
		watch[corev1.Secret](w, cache)
		w.wait(time.Minute)
		if watch[corev1.Node](w, cache); asked.Load() != 2 {
			w.Errorf("%d requests for discovery, want one at the start and one later", asked.Load())
		}
	})
}

func TestAResourceWithoutVersionsOrWatchesIsPolledGently(t *testing.T) {
	run(t, func(w *world) {
		var lists atomic.Int32
		w.intercept(func(request *http.Request) *http.Response {
			switch {
			case request.URL.Query().Has("watch"):
				return reply(http.StatusMethodNotAllowed, "")
			case strings.HasSuffix(request.URL.Path, "/pods"):
				lists.Add(1)
				return reply(http.StatusOK, `{"kind": "PodList", "metadata": {}, "items": [{"metadata": {"name": "x"}}]}`)
			}
			return nil
		})
		watch[unstructured.Unstructured](w, w.cache(), kubestow.OfKind(corev1.SchemeGroupVersion.WithKind("Pod")))
		w.wait(time.Minute)
		lists.Store(0)
		if w.wait(10 * time.Minute); lists.Load() < 15 || lists.Load() > 21 {
			w.Errorf("%d lists in 10 minutes, want one in about 30 s", lists.Load())
		}
	})
}

func TestDisableCompressionHoldsBehindAnyTransport(t *testing.T) {
	run(t, func(w *world) {
		w.config.DisableCompression = true
		w.intercept(func(request *http.Request) *http.Response {
			if encoding := request.Header.Get("Accept-Encoding"); encoding == "gzip" {
				w.Errorf("%s asks for gzip", request.URL)
			}
			return nil
		})
		watch[corev1.Pod](w, w.cache())
	})
}

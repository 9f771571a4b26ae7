package kubestow_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/stowtest"
)

func TestConverges(t *testing.T) {
	for name, test := range map[string]struct {
		writesSince int
		outage      time.Duration
	}{
		"a restore to an older version":        {1, 0},
		"a restore that has reached ours":      {5, 3 * time.Second},
		"a restore that has since passed ours": {20, 3 * time.Second},
		"a restore after a long outage":        {20, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.put(pod("a/x", "backed-up"))
				backup := w.server.Backup()
				for i := range 5 {
					w.put(pod("a/x", fmt.Sprint("lost", i)))
				}
				mirror := watch[corev1.Pod](w, w.cache())
				s := subscribe(w, mirror)
				heal := func() {}
				if test.outage > 0 {
					heal = w.server.Unreachable()
				}
				w.server.Restore(backup)
				for i := range test.writesSince {
					w.put(pod("a/x", fmt.Sprint("new", i)))
				}
				w.wait(test.outage)
				heal()
				w.wait(15 * time.Second)
				w.expectServersPods(mirror)
				// Without an outage, the relist may come before the write and see the backup itself.
				seen := strings.Replace(strings.Join(s.take()[1:], ", "), "backed-up, Updated a/x backed-up>", "", 1)
				w.expect([]string{seen}, fmt.Sprint("Updated a/x lost4>new", test.writesSince-1))
			})
		})
	}
}

func TestALaggingServerNeverTakesTheMirrorBack(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/deleted", "1"), pod("a/kept", "1"))
		w.server.Inject(stowtest.Match{}, stowtest.Lag())
		w.remove(pod("a/deleted", ""))
		mirror := watch[corev1.Pod](w, w.cache())
		s := subscribe(w, mirror)
		w.wait(10 * time.Minute)
		w.gap(func() {})
		w.expect(s.take(), "Added a/kept 1")
	})
}

func TestAMuteWatchIsReplaced(t *testing.T) {
	run(t, func(w *world) {
		cache := w.cache()
		mirror := watch[corev1.Pod](w, cache)
		w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Mute().Times(1))
		w.put(pod("a/x", "1"))
		w.wait(100 * time.Second)
		if err := health.Ready(cache, 90*time.Second).Run(nil); err == nil || !strings.Contains(err.Error(), "1m40s ago") {
			w.Errorf("meanwhile, the readiness check says %v", err)
		}
		w.wait(40 * time.Second)
		w.expectServersPods(mirror)
		w.check(health.Ready(cache, 90*time.Second).Run(nil))
	})
}

func TestAStreamingListFallsBackToAPlainOne(t *testing.T) {
	for name, test := range map[string]struct {
		fault   stowtest.Fault
		trickle bool
		why     string
	}{
		"no end marker":              {stowtest.OmitEndMarker(), false, "never sent its end marker"},
		"no end marker, steady adds": {stowtest.OmitEndMarker(), true, "never sent its end marker"},
		"refused":                    {stowtest.RefuseStreamingLists(), false, "sendInitialEvents"},
		"an error event":             {stowtest.FailStreamingLists(), false, "watch stream"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.put(pod("a/x", "1"))
				w.server.Inject(stowtest.Match{}, test.fault)
				mirror := watch[corev1.Pod](w, w.cache(kubestow.WithStreamingLists()), kubestow.InBackground())
				for i := range 29 {
					if w.wait(time.Second); test.trickle {
						w.put(pod(fmt.Sprint("a/", i), "1"))
					}
				}
				if w.wait(0); mirror.Status().State != health.Current || len(w.logged(test.why)) != 1 {
					w.Fatalf("state %s, log %q", mirror.Status().State, w.logged(""))
				}
				w.expectServersPods(mirror)
			})
		})
	}
}

func TestHonest(t *testing.T) {
	onPods := func(fault stowtest.Fault) func(*world) func() {
		return func(w *world) func() { return w.server.Inject(stowtest.Match{Resource: "pods"}, fault) }
	}
	for cause, test := range map[health.Cause]struct {
		inject func(*world) (heal func())
		after  time.Duration
		is     func(error) bool
		says   string
	}{
		health.Forbidden:     {onPods(stowtest.Status(403)), 0, apierrors.IsForbidden, `cannot list pods in namespace "a": forbidden`},
		health.Unauthorized:  {onPods(stowtest.Status(401)), 0, apierrors.IsUnauthorized, "credentials"},
		health.KindNotServed: {onPods(stowtest.Status(404)), 3 * time.Second, meta.IsNoMatchError, "install its CRD"},
		health.Throttled:     {onPods(stowtest.Throttle(20 * time.Second)), 3 * time.Second, apierrors.IsTooManyRequests, "throttled"},
		health.ServerError:   {onPods(stowtest.Status(500)), 3 * time.Second, apierrors.IsInternalError, "server error"},
		health.BadResponse:   {onPods(stowtest.ProxyPage(200)), 3 * time.Second, nil, "HTML page"},
		health.Unreachable:   {func(w *world) func() { return w.server.Unreachable() }, 0, nil, "connection refused"},
	} {
		t.Run(string(cause), func(t *testing.T) {
			run(t, func(w *world) {
				w.put(pod("a/x", "1"))
				heal, cache, start := test.inject(w), w.cache(), time.Now()
				_, err := kubestow.Watch[corev1.Pod](w.Context(), cache, kubestow.InNamespace("a"))
				w.expectCause(err, cause)
				if time.Since(start) != test.after || apierrors.IsNotFound(err) || test.is != nil && !test.is(err) || !strings.Contains(err.Error(), test.says) {
					w.Fatalf("after %s: %v", time.Since(start), err)
				}

				mirror := watch[corev1.Pod](w, cache, kubestow.InNamespace("a"), kubestow.InBackground())
				w.wait(time.Hour)
				_, err = mirror.Snapshot(w.Context())
				w.expectCause(err, cause)
				probe := httptest.NewRecorder()
				health.Ready(cache, 0).ServeHTTP(probe, nil)
				if status := mirror.Status(); status.State != health.Failing || probe.Code != http.StatusServiceUnavailable || !strings.Contains(probe.Body.String(), test.says) {
					w.Errorf("state %s, /readyz %d %s", status.State, probe.Code, probe.Body)
				}
				if lines := len(w.logged("Request failed")); lines > 14 {
					w.Errorf("an hour of failure was logged in %d lines", lines)
				}

				heal()
				w.wait(30 * time.Second)
				w.expectServersPods(mirror)
			})
		})
	}
}

func TestASelectorThatTheServerRejectsIsReportedAtOnce(t *testing.T) {
	run(t, func(w *world) {
		_, err := kubestow.Watch[corev1.Pod](w.Context(), w.cache(), kubestow.MatchingFields(fields.OneTermEqualSelector("no.such", "field")))
		w.expectCause(err, health.Rejected)
	})
}

func TestASyncedMirrorServesThroughAnOutage(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"))
		cache := w.cache()
		mirror, synced := watch[corev1.Pod](w, cache), time.Now()
		w.server.Unreachable()
		w.wait(time.Hour)
		w.expect(keys(w, snapshot(w, mirror)), "a/x")
		status := mirror.Status()
		w.expectCause(status.LastError, health.Unreachable)
		if status.State != health.Stale || !status.CurrentAsOf.Equal(synced) || health.Ready(cache, 0).Run(nil) != nil {
			w.Errorf("%+v", status)
		}
		_, err := mirror.Snapshot(w.Context(), kubestow.UpToDate())
		w.expectCause(err, health.Unreachable)
	})
}

func TestBadInputKeepsTheLastGoodStateAndRecovers(t *testing.T) {
	for name, test := range map[string]struct {
		fault stowtest.Fault
		says  string
	}{
		"truncated":    {stowtest.Truncate(), "truncated"},
		"garbled":      {stowtest.Garble(), "bad response"},
		"content type": {stowtest.WrongContentType("text/plain"), `content type is "text/plain"`},
		"proxy page":   {stowtest.ProxyPage(502), "HTML page"},
		"oversize":     {stowtest.Oversize(65 << 20), "limit of 64 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.put(pod("a/x", "1"), pod("a/y", "1"))
				mirror := watch[corev1.Pod](w, w.cache())
				s := subscribe(w, mirror)
				heal := w.server.Inject(stowtest.Match{}, test.fault)
				w.server.CloseWatches(stowtest.Match{})
				w.wait(2 * time.Second)
				if err := mirror.Status().LastError; err == nil || !strings.Contains(err.Error(), test.says) {
					w.Errorf("the last error is %v", err)
				}
				w.expectServersPods(mirror)
				w.put(pod("a/x", "2"))
				heal()
				w.wait(30 * time.Second)
				w.expect(s.take()[2:], "Updated a/x 1>2")
			})
		})
	}
}

func TestGentleness(t *testing.T) {
	t.Run("an idle watch", func(t *testing.T) {
		run(t, func(w *world) {
			watch[corev1.Pod](w, w.cache())
			before := w.server.Stats().Requests
			w.wait(time.Hour)
			if requests := w.server.Stats().Requests - before; requests < 6 || requests > 8 || w.requests("list") != 1 {
				w.Errorf("made %d requests in an hour, and %d lists in all", requests, w.requests("list"))
			}
		})
	})
	t.Run("a throttled watch keeps its list and waits as asked", func(t *testing.T) {
		run(t, func(w *world) {
			w.put(pod("a/x", "1"))
			w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Throttle(25*time.Second).Times(6))
			mirror := watch[corev1.Pod](w, w.cache())
			w.expectServersPods(mirror)
			w.wait(160 * time.Second)
			watches := w.server.Requests(stowtest.Match{Verb: "watch"})
			for i := 1; i < len(watches); i++ {
				if gap := watches[i].Time.Sub(watches[i-1].Time); gap < 25*time.Second {
					w.Errorf("retried after %s", gap)
				}
			}
			if len(watches) != 7 || len(mirror.Status().Relists) > 0 || mirror.Status().State != health.Current {
				w.Errorf("%d watches, then %+v", len(watches), mirror.Status())
			}
		})
	})
	t.Run("lists take turns", func(t *testing.T) {
		run(t, func(w *world) {
			w.server.Inject(stowtest.Match{Verb: "list"}, stowtest.Delay(time.Second))
			var namespaces []kubestow.WatchOption
			for i := range 12 {
				namespaces = append(namespaces, kubestow.InNamespace(fmt.Sprint("n", i)))
			}
			start := time.Now()
			watch[corev1.Pod](w, w.cache(kubestow.WithConcurrentLists(6)), namespaces...)
			if took := time.Since(start); took != 4*time.Second {
				w.Errorf("12 lists of a second, half of 6 at a time, took %s", took)
			}
		})
	})
	t.Run("a cut watch resumes after one small read", func(t *testing.T) {
		run(t, func(w *world) {
			mirror := watch[corev1.Pod](w, w.cache())
			w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Truncate().Times(1))
			w.put(pod("a/x", "1"))
			w.wait(time.Second)
			w.expectServersPods(mirror)
			var limits []string
			for _, request := range w.server.Requests(stowtest.Match{Verb: "list"}) {
				limits = append(limits, request.Query.Get("limit"))
			}
			if len(limits) != 2 || limits[1] != "1" || len(mirror.Status().Relists) > 0 {
				w.Errorf("lists with limits %q", limits)
			}
		})
	})
	t.Run("without the right to watch it polls", func(t *testing.T) {
		run(t, func(w *world) {
			w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Status(403))
			mirror := watch[corev1.Pod](w, w.cache())
			w.put(pod("a/x", "1"))
			w.wait(10 * time.Minute)
			w.expectServersPods(mirror)
			w.expectCause(mirror.Status().LastError, health.Forbidden)
			if lists := mirror.Status().Relists[health.RelistNoWatch]; lists > 20 || mirror.Status().State != health.Stale {
				w.Errorf("%d lists in 10 minutes, state %s", lists, mirror.Status().State)
			}
		})
	})
}

func TestARestoreDuringABackOffIsNoticed(t *testing.T) {
	run(t, func(w *world) {
		backup := w.server.Backup()
		w.put(pod("a/lost", "1"), pod("a/lost", "2"))
		mirror := watch[corev1.Pod](w, w.cache())
		heal := w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Status(500))
		w.server.CloseWatches(stowtest.Match{})
		w.wait(2 * time.Second)
		heal()
		w.server.Restore(backup)
		w.wait(20 * time.Second)
		w.put(pod("a/x", "1"), pod("a/y", "1"), pod("a/z", "1"))
		w.wait(time.Second)
		w.expectServersPods(mirror)
	})
}

// A proxy may hold a request until the server is back, so that no watch breaks or is refused.
func TestARestoreIsNoticedWhileAWatchWaitsToOpen(t *testing.T) {
	for since, write := range map[string]func(w *world, i int){
		"nothing":     func(*world, int) {},
		"pods":        func(w *world, i int) { w.put(pod("a/new", fmt.Sprint(i))) },
		"other kinds": func(w *world, i int) { w.put(&corev1.ConfigMap{ObjectMeta: pod("a/new", fmt.Sprint(i)).ObjectMeta}) },
	} {
		for _, heldWatch := range []int{1, 2} {
			t.Run(fmt.Sprintf("watch %d, with %s written since", heldWatch, since), func(t *testing.T) {
				run(t, func(w *world) {
					var watches atomic.Int64
					held, released := make(chan struct{}), make(chan struct{})
					w.intercept(func(request *http.Request) *http.Response {
						if request.URL.Query().Has("watch") && watches.Add(1) == int64(heldWatch) {
							close(held)
							<-released
						}
						return nil
					})
					w.put(pod("a/kept", "1"))
					backup := w.server.Backup()
					w.put(pod("a/lost", "1"), pod("a/lost", "2"))
					mirror := watch[corev1.Pod](w, w.cache())
					<-held
					w.server.Restore(backup)
					for i := range 5 {
						write(w, i)
					}
					w.wait(6 * time.Second)
					close(released)
					w.wait(5 * time.Second)
					w.expectServersPods(mirror)
				})
			})
		}
	}
}

func TestAWatchThatIsSlowToOpenIsKeptAndCheckedOnce(t *testing.T) {
	for name, expired := range map[string]bool{"the newest change is in the history": false, "it has expired": true} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				if w.put(pod("a/x", "1")); expired {
					w.server.ExpireHistory()
				}
				w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Delay(10*time.Second))
				mirror := watch[corev1.Pod](w, w.cache())
				for i := range 200 {
					w.put(pod("a/x", fmt.Sprint(i)))
					w.wait(11 * time.Second)
					w.expectServersPods(mirror)
				}
				if lists := w.requests("list"); lists != 2 || len(w.logged("Listed")) != 1 {
					w.Errorf("%d lists were made, where the first and a check of one object would do: %q", lists, w.logged("Listed"))
				}
			})
		})
	}
}

func TestARestoreIsNoticedAfterOneThatChangedNothing(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/kept", "1"))
		backup := w.server.Backup()
		mirror := watch[corev1.Pod](w, w.cache(), kubestow.InNamespace("a"))
		for range 2 {
			w.put(pod("b/x", "1"), pod("b/x", "2"), pod("b/x", "3"))
			snapshot(w, mirror, kubestow.UpToDate()) // A bookmark takes it past the backup.
			w.server.Restore(backup)
			w.wait(20 * time.Second)
		}
		w.server.CloseWatches(stowtest.Match{})
		w.wait(time.Second)
		w.put(pod("a/new", "1"))
		w.wait(time.Second)
		w.expectServersPods(mirror)
	})
}

func TestBehindAProxyThatCannotStreamItPollsAndSaysSo(t *testing.T) {
	run(t, func(w *world) {
		w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if !r.URL.Query().Has("watch") {
					return next.RoundTrip(r)
				}
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: http.NoBody}, nil
			})
		})
		mirror := watch[corev1.Pod](w, w.cache())
		w.put(pod("a/x", "1"))
		w.wait(time.Minute)
		w.expectServersPods(mirror)
		w.expectCause(mirror.Status().LastError, health.BadResponse)
	})
}

func TestAWatchThatEndsOnTimeButBringsNothingIsNotTrusted(t *testing.T) {
	for within, heardFor := range map[time.Duration]time.Duration{5 * time.Minute: 70 * time.Second, 13 * time.Minute: 0} {
		run(t, func(w *world) {
			mirror := watch[corev1.Pod](w, w.cache())
			w.wait(heardFor) // Long enough for a bookmark, or not.
			w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Lag())
			w.put(pod("a/x", "1"))
			w.wait(within)
			w.expectServersPods(mirror)
		})
	}
}

func TestAPagedListThatFailsMidwayLeavesNoRequestBehind(t *testing.T) {
	run(t, func(w *world) {
		for p := range workload.Pods(1, 120) { // Pages of 30 are large enough to be gzipped.
			w.put(p)
		}
		w.server.Inject(stowtest.Match{Verb: "list"}, stowtest.Truncate().Times(1))
		mirror := watch[corev1.Pod](w, w.cache(kubestow.WithPageSize(30)))
		w.expectServersPods(mirror)
		if stats := w.server.Stats(); stats.PeakLists > 2 || mirror.Status().Errors[health.BadResponse] != 1 {
			w.Errorf("%+v after the errors %v", stats, mirror.Status().Errors)
		}
	})
}

package podsync_test

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow/stowtest"
)

// startWeb leaves the pod web, with UID 1, running.
func (w *world) startWeb(finalizers ...string) {
	w.Helper()
	pod := newPod("web", "1")
	pod.Finalizers = finalizers
	w.put(pod)
	w.start()
	w.expectCalls("create 1")
}

func (w *world) expectExitCode(want int32) {
	w.Helper()
	if exit := w.pod("web").Status.ContainerStatuses[0].State.Terminated; exit == nil || exit.ExitCode != want {
		w.Fatalf("the container ended as %v, want exit code %d", exit, want)
	}
}

func TestAPodThatExitsIsDeletedAtOnceWithItsExitCode(t *testing.T) {
	run(t, func(w *world) {
		w.startWeb("example.com/keep")
		w.delete("web", 30)
		w.wait(10 * time.Second)
		w.expectCalls("stop 1 30s")
		w.provider.exit("1", 143, "")
		w.settle()
		w.expectCalls("delete 1")
		w.expectExitCode(143)
		w.wait(5 * time.Minute)
		deletes := w.server.Requests(stowtest.Match{Verb: "delete"})
		if grace := *w.pod("web").DeletionGracePeriodSeconds; grace != 0 || len(deletes) != 2 {
			w.Fatalf("the grace period is %d after %d deletes, want 0 after the user's and one more", grace, len(deletes))
		}
	})
}

func TestAPodThatLingersIsKilledWhenItsGraceEnds(t *testing.T) {
	run(t, func(w *world) {
		w.startWeb("example.com/keep")
		w.delete("web", 45)
		w.wait(44 * time.Second)
		w.expectCalls("stop 1 45s")
		w.expectStatus("web", "Running")
		w.wait(time.Second)
		w.expectCalls("delete 1")
		w.expectStatus("web", "Failed")
		w.expectExitCode(137)
	})
}

func TestAGracePeriodCanBeShortened(t *testing.T) {
	run(t, func(w *world) {
		w.startWeb()
		w.delete("web", 600)
		w.delete("web", 5)
		w.wait(5 * time.Second)
		w.expectCalls("stop 1 10m0s", "stop 1 5s", "delete 1")
		w.expectStatus("web", "gone")
	})
}

func TestGraceIsEnforcedWhileTheServerIsDown(t *testing.T) {
	run(t, func(w *world) {
		w.startWeb()
		w.delete("web", 10)
		heal := w.server.Unreachable()
		w.wait(10 * time.Second)
		w.expectCalls("stop 1 10s", "delete 1")
		heal()
		w.wait(2 * time.Minute)
		w.expectStatus("web", "gone")
	})
}

func TestAPodStaysUntilTheProviderIsRidOfIt(t *testing.T) {
	run(t, func(w *world) {
		w.startWeb()
		w.provider.fail("stop", errors.New("deaf"))
		heal := w.provider.fail("delete", errors.New("stuck"))
		w.delete("web", 5)
		w.wait(time.Minute)
		w.expectStatus("web", "Running ProviderFailed")
		w.expectText(w.events(), "ProviderStopFailed: deaf")
		w.expectText(w.events(), "ProviderDeleteFailed: stuck")
		heal()
		w.wait(30 * time.Second)
		w.expectStatus("web", "gone")
	})
}

func TestAPodThatNeverStartedIsDeletedAtOnce(t *testing.T) {
	run(t, func(w *world) {
		w.provider.fail("create", errors.New("no room"))
		w.startWeb()
		w.delete("web", 30)
		w.expectStatus("web", "gone")
		w.wait(2 * time.Minute)
		w.expectCalls()
	})
}

func TestASuccessorWaitsForItsPredecessor(t *testing.T) {
	run(t, func(w *world) {
		w.startWeb()
		heal := w.provider.fail("delete", errors.New("stuck"))
		w.put(newPod("web", "2"))
		w.wait(2 * time.Second)
		w.expectCalls("stop 1 2s", "delete 1")
		w.expectText(w.pod("web").Status.Message, "earlier pod of the same name")
		heal()
		w.wait(time.Second)
		w.expectCalls("delete 1", "create 2")
		w.expectStatus("web", "Running")
	})
}

func TestLateCleanUpSparesTheSuccessor(t *testing.T) {
	// Each write is sent for the first pod, and handled once the second has its name.
	for _, verb := range []string{"update", "delete"} {
		t.Run(verb, func(t *testing.T) {
			run(t, func(w *world) {
				w.startWeb()
				w.delete("web", 30)
				w.server.Inject(stowtest.Match{Verb: verb, Resource: "pods"}, stowtest.Delay(10*time.Second).Times(1))
				w.provider.exit("1", 0, "")
				w.settle()
				w.put(newPod("web", "2"))
				w.wait(time.Minute)
				w.expectStatus("web", "Running")
				w.expectCalls("stop 1 30s", "delete 1", "create 2")
			})
		})
	}
}

func TestADeleteLearnedFromARelistCounts(t *testing.T) {
	run(t, func(w *world) {
		w.config.SweepInterval = time.Hour
		w.startWeb()
		heal := w.server.Unreachable()
		w.check(w.server.Delete(newPod("web", "1")))
		w.server.ExpireHistory()
		heal()
		w.wait(time.Minute)
		w.expectCalls("stop 1 2s", "delete 1")
	})
}

func TestOrphansAreRemovedAtStartAndPeriodically(t *testing.T) {
	run(t, func(w *world) {
		w.provider.hold(newPod("gone", "1"))
		w.start()
		w.wait(10 * time.Second)
		w.expectCalls("stop 1 2s", "delete 1")
		w.provider.locked(func() { w.provider.hold(newPod("stray", "2")) })
		w.wait(time.Minute)
		w.expectCalls("stop 2 2s", "delete 2")
	})
}

func TestNothingStartsUntilTheProviderHasListedItsPods(t *testing.T) {
	run(t, func(w *world) {
		w.provider.hold(newPod("web", "1"))
		heal := w.provider.fail("list", errors.New("starting"))
		w.put(newPod("web", "2"))
		w.start()
		w.wait(time.Minute)
		w.expectCalls()
		heal()
		w.wait(40 * time.Second)
		w.expectCalls("stop 1 2s", "delete 1", "create 2")
	})
}

func TestNoOrphanIsRemovedWhileTheCacheFails(t *testing.T) {
	run(t, func(w *world) {
		w.provider.hold(newPod("gone", "1"))
		heal := w.server.Inject(stowtest.Match{Resource: "pods"}, stowtest.Status(403))
		w.start()
		w.wait(5 * time.Minute)
		w.expectCalls()
		w.expectText(w.logged(), "Cannot look for orphaned pods")
		heal()
		w.wait(time.Minute)
		w.expectCalls("stop 1 2s", "delete 1")
	})
}

func TestAPodThatAStaleCacheLacksIsNoOrphan(t *testing.T) {
	for name, fault := range map[string]func(*world) func(){
		"events held": func(w *world) func() { return w.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.HoldEvents()) },
		"server down": func(w *world) func() { return w.server.Unreachable() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.config.SweepInterval = 5 * time.Second
				w.start()
				heal := fault(w)
				w.provider.locked(func() { w.provider.hold(newPod("web", "1")) })
				w.put(newPod("web", "1"))
				w.wait(3 * time.Minute)
				heal()
				w.wait(time.Minute)
				w.expectCalls("update 1")
			})
		})
	}
}

func TestAnUnreadablePodIsLeftRunningAndHoldsUpNoOther(t *testing.T) {
	run(t, func(w *world) {
		w.provider.hold(newPod("bad-from-the-start", "8"))
		w.putUnreadable(newPod("bad-from-the-start", "8"))
		w.startWeb()
		w.putUnreadable(w.pod("web"))
		w.provider.locked(func() { w.provider.hold(newPod("stray", "9")) })
		w.wait(5 * time.Minute)
		w.expectCalls("stop 9 2s", "delete 9")
		w.expectText(w.logged(), "object unreadable")

		w.edit("web", func(pod *corev1.Pod) { pod.Labels = map[string]string{"repaired": "yes"} })
		w.check(w.server.Delete(newPod("bad-from-the-start", "8")))
		w.wait(time.Minute)
		w.expectCalls("update 1", "stop 8 2s", "delete 8")
	})
}

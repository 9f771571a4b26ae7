package podsync_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/podsync"
	"github.com/kubestow/kubestow/stowtest"
)

func TestAPodRunsToCompletion(t *testing.T) {
	run(t, func(w *world) {
		pod, elsewhere := newPod("web", "1"), newPod("other", "2")
		pod.Status.QOSClass = corev1.PodQOSBurstable
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}
		elsewhere.Spec.NodeName = "another"
		w.start()
		w.put(pod, elsewhere)
		w.expectCalls("create 1")
		w.expectStatus("web", "Running")
		w.expectText(w.events(), "1 Normal ProviderCreateSuccess")
		got := w.pod("web")
		if condition(got, corev1.PodReady) != "True" || condition(got, corev1.PodScheduled) != "True" ||
			got.Status.QOSClass != corev1.PodQOSBurstable || got.Status.StartTime == nil || len(got.Status.PodIPs) != 1 {
			w.Fatalf("the status is %+v", got.Status)
		}

		w.edit("web", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/keep"} })
		w.expectCalls()
		w.edit("web", func(pod *corev1.Pod) { pod.Labels = map[string]string{"tier": "front"} })
		w.edit("web", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "app:2" })
		w.expectCalls("update 1", "update 1")

		w.provider.exit("1", 0, "")
		w.settle()
		w.expectStatus("web", "Succeeded")
		w.wait(5 * time.Minute)
		w.expectCalls()
		if ready := condition(w.pod("web"), corev1.PodReady); ready != "False" || w.statusWrites() != 2 {
			w.Fatalf("Ready is %q after %d writes, want False after 2", ready, w.statusWrites())
		}
	})
}

func TestAProviderWithoutNotificationsIsPolled(t *testing.T) {
	run(t, func(w *world) {
		w.config.Provider = w.provider
		w.start()
		w.put(newPod("web", "1"))
		w.wait(20 * time.Second)
		w.provider.exit("1", 3, "")
		w.wait(5 * time.Second)
		w.expectStatus("web", "Failed")
		if w.statusWrites() != 2 {
			w.Fatalf("got %d writes for 2 states", w.statusWrites())
		}
	})
}

func TestReadinessWaitsForGatesAndIsRepaired(t *testing.T) {
	run(t, func(w *world) {
		pod := newPod("web", "1")
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/routed"}}
		w.put(pod)
		w.start()
		if ready := condition(w.pod("web"), corev1.PodReady); ready != "False" {
			w.Fatalf("Ready is %q before its gate", ready)
		}
		w.edit("web", func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: "example.com/routed", Status: "True"}, {Type: corev1.PodReady, Status: "False"}}
		})
		if ready := condition(w.pod("web"), corev1.PodReady); ready != "True" {
			w.Fatalf("Ready is %q after its gate", ready)
		}
	})
}

func TestWorkIsLimitedToTheWorkersAndSerialForEachPod(t *testing.T) {
	run(t, func(w *world) {
		w.config.Workers = 3
		slow := func(context.Context) error { time.Sleep(time.Second); return nil }
		w.provider.before("create", slow)
		w.provider.before("update", slow)
		w.start()
		for round := range 5 {
			for i := range 6 {
				pod := newPod(fmt.Sprint("web-", i), types.UID(fmt.Sprint(i)))
				pod.Spec.Containers[0].Image = fmt.Sprint("app:", round)
				w.check(w.server.Put(pod))
			}
			w.settle()
		}
		w.wait(20 * time.Second)
		for i := range 6 {
			if image := w.provider.container(types.UID(fmt.Sprint(i))).Image; image != "app:4" {
				w.Errorf("pod %d ended on %s", i, image)
			}
		}
		if w.provider.peakBusy != 3 {
			w.Errorf("%d calls ran at once, want 3", w.provider.peakBusy)
		}
	})
}

func TestAFailedCreateIsReportedAndRetriedWithBackOff(t *testing.T) {
	run(t, func(w *world) {
		// Each new message is written to status, which wakes the pod.
		attempts := 0
		heal := w.provider.before("create", func(context.Context) error {
			attempts++
			return fmt.Errorf("no room (request %d)", attempts)
		})
		w.start()
		w.put(newPod("web", "1"))
		w.wait(10 * time.Second)
		w.expectCalls("create 1", "create 1", "create 1", "create 1")
		w.expectStatus("web", "Pending ProviderFailed")
		w.expectText(w.pod("web").Status.ContainerStatuses[0].State.Waiting.Message, "no room (request 4)")
		w.expectText(w.events(), "1 Warning ProviderCreateFailed: no room")
		heal()
		w.wait(10 * time.Second)
		w.expectStatus("web", "Running")
	})
}

func TestACreateThatTimedOutButWorkedIsNotRepeated(t *testing.T) {
	run(t, func(w *world) {
		w.config.Timeout = 5 * time.Second
		w.provider.before("create", func(ctx context.Context) error {
			w.provider.locked(func() { w.provider.hold(newPod("web", "1")) })
			<-ctx.Done()
			return ctx.Err()
		})
		w.start()
		w.put(newPod("web", "1"))
		w.wait(10 * time.Second)
		w.expectCalls("create 1", "update 1")
		w.expectStatus("web", "Running")
	})
}

func TestAFailingStatusIsNotAbsence(t *testing.T) {
	run(t, func(w *world) {
		w.put(newPod("web", "1"))
		w.start()
		heal := w.provider.fail("status", errors.New("back end down"))
		w.wait(2 * time.Minute)
		w.expectStatus("web", "Running ProviderFailed")
		heal()
		w.wait(30 * time.Second)
		w.expectStatus("web", "Running")
		w.expectCalls("create 1")
	})
}

func TestAFailingUpdateDoesNotDelayStatus(t *testing.T) {
	run(t, func(w *world) {
		w.put(newPod("web", "1"))
		w.start()
		w.provider.fail("update", errors.New("immutable"))
		w.edit("web", func(pod *corev1.Pod) { pod.Annotations = map[string]string{"a": "b"} })
		w.wait(40 * time.Second)
		w.expectStatus("web", "Running ProviderFailed")
		w.provider.exit("1", 0, "")
		w.settle()
		w.expectStatus("web", "Succeeded")
	})
}

func TestAFailedStatusWriteIsRetried(t *testing.T) {
	run(t, func(w *world) {
		w.server.Inject(stowtest.Match{Verb: "update"}, stowtest.Status(500).Times(5))
		w.put(newPod("web", "1"))
		w.start()
		w.wait(5 * time.Second)
		w.expectStatus("web", "Running")
		w.expectCalls("create 1")
	})
}

func TestALostPodRunsAgainOnlyIfItAlwaysRestarts(t *testing.T) {
	run(t, func(w *world) {
		job := newPod("job", "2")
		job.Spec.RestartPolicy = corev1.RestartPolicyNever
		w.put(newPod("web", "1"), job)
		stop := w.start()
		stop()
		w.provider.takeCalls()
		clear(w.provider.pods)
		w.start()
		w.wait(2 * time.Minute)
		w.expectCalls("create 1")
		w.expectStatus("web", "Running")
		w.expectStatus("job", "Failed ProviderLostPod")
	})
}

func TestAPodThatOthersDeclareFinishedIsStoppedAndKept(t *testing.T) {
	run(t, func(w *world) {
		w.put(newPod("web", "1"))
		w.start()
		w.edit("web", func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "Evicted" })
		w.wait(2 * time.Minute)
		w.expectCalls("create 1", "stop 1 30s", "delete 1")
		w.expectStatus("web", "Failed Evicted")
	})
}

func TestRunRefusesABadConfigAndEndsWithTheCache(t *testing.T) {
	run(t, func(w *world) {
		for want, spoil := range map[string]func(*podsync.Config){
			"NodeName":  func(c *podsync.Config) { c.NodeName = "" },
			"Provider":  func(c *podsync.Config) { c.Provider = nil },
			"Cache":     func(c *podsync.Config) { c.Cache = nil },
			"Client":    func(c *podsync.Config) { c.Client = nil },
			"Workers":   func(c *podsync.Config) { c.Workers = -1 },
			"durations": func(c *podsync.Config) { c.SweepInterval = -1 },
		} {
			config := w.config
			spoil(&config)
			w.expectText(fmt.Sprint(podsync.Run(w.Context(), config)), want)
		}
		time.AfterFunc(time.Second, w.config.Cache.Close)
		w.expectText(fmt.Sprint(podsync.Run(w.Context(), w.config)), "the cache was closed")
	})
}

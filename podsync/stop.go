package podsync

import (
	"cmp"
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// minGrace is what even a force-deleted or orphaned pod gets, as from a kubelet.
const minGrace = 2 * time.Second

func gracePeriod(pod *corev1.Pod) time.Duration {
	seconds := *cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds,
		new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return max(time.Duration(min(seconds, math.MaxInt32))*time.Second, minGrace)
}

// stopWithin starts the grace period, or shortens it. It counts from now and not
// from the deletion's timestamp, which is by another machine's clock.
func (p *pass) stopWithin(grace time.Duration) {
	if p.deadline.IsZero() {
		p.failures = [numSteps]failure{}
	}
	if deadline := time.Now().Add(grace); p.deadline.IsZero() || deadline.Before(p.deadline) {
		p.deadline, p.announced = deadline, false
	}
}

// terminate takes the pod as far out of the provider as its grace period allows.
func (p *pass) terminate(ctx context.Context) {
	if p.removed {
		return
	}
	held := p.observe(ctx)
	mayLinger := func() bool { return held != absent && !isFinal(p.status) && time.Now().Before(p.deadline) }
	if mayLinger() && !p.announced {
		p.announced = p.attempt(ctx, stepStop, func(ctx context.Context) error {
			return p.Provider.StopPod(ctx, p.id, time.Until(p.deadline))
		})
		held = p.observe(ctx)
	}
	if mayLinger() {
		return
	}
	p.removed = held == absent ||
		p.attempt(ctx, stepDelete, func(ctx context.Context) error { return p.Provider.DeletePod(ctx, p.id) })
	if p.removed {
		p.conclude()
	}
}

// conclude gives a final status to a pod that has left the provider without one.
// Controllers wait for that before they replace it.
func (p *pass) conclude() {
	p.failures = [numSteps]failure{}
	if p.pod == nil || isFinal(p.status) {
		return
	}
	status := cmp.Or(p.status, &p.pod.Status).DeepCopy()
	status.Phase, status.Reason, status.Message, status.Conditions = corev1.PodFailed, "", "", nil
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			markKilled(&containers[i])
		}
	}
	p.status = status
}

func markKilled(c *corev1.ContainerStatus) {
	c.Ready, c.Started = false, new(false)
	if c.State.Terminated != nil {
		return
	}
	killed := &corev1.ContainerStateTerminated{
		ExitCode: 137, Reason: "ContainerStatusUnknown", FinishedAt: metav1.Now(),
		Message: "The pod left the provider before the container's exit was reported",
	}
	if c.State.Running != nil {
		killed.StartedAt = c.State.Running.StartedAt
	}
	c.State = corev1.ContainerState{Terminated: killed}
}

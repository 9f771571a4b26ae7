package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubestow/kubestow/podsync"
)

const stateSuffix = ".pod.json"

// A podState is what is saved of a pod. It holds no environment and no process ID.
type podState struct {
	ID         podsync.PodID
	Init, Main []*containerState
}

// A containerState is Terminated only once the container will not run again.
type containerState struct {
	Restart corev1.RestartPolicy
	Status  corev1.ContainerStatus
}

func newState(spec *corev1.Pod) *podState {
	states := func(containers []corev1.Container, restart corev1.RestartPolicy) (states []*containerState) {
		for _, c := range containers {
			state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}
			states = append(states, &containerState{restart, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state}})
		}
		return states
	}
	initRestart := corev1.RestartPolicyOnFailure
	if spec.Spec.RestartPolicy == corev1.RestartPolicyNever {
		initRestart = corev1.RestartPolicyNever
	}
	return &podState{
		ID:   podsync.IDOf(spec),
		Init: states(spec.Spec.InitContainers, initRestart),
		Main: states(spec.Spec.Containers, spec.Spec.RestartPolicy),
	}
}

func loadState(path string) (*podState, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	state := &podState{}
	if err := json.Unmarshal(data, state); err != nil || state.ID.UID == "" || slices.Contains(state.containers(), nil) {
		return nil, fmt.Errorf("%s is damaged: remove it to have the pod treated as lost", path)
	}
	for _, c := range state.containers() {
		if c.Status.State.Running != nil {
			c.exited(killed("The node agent stopped while the container ran"), true)
		}
	}
	return state, nil
}

func (s *podState) save(path string) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// fileName makes one path element of a name from the cluster.
func fileName(name string) string {
	if name == "" || name[0] == '.' {
		name = "_" + name
	}
	return url.PathEscape(name)
}

func (s *podState) containers() []*containerState { return slices.Concat(s.Init, s.Main) }

func (s *podState) status() *corev1.PodStatus {
	status := &corev1.PodStatus{Phase: s.phase(), HostIP: loopback, PodIP: loopback}
	for _, c := range s.Init {
		status.InitContainerStatuses = append(status.InitContainerStatuses, c.report(c.succeeded()))
	}
	for _, c := range s.Main {
		status.ContainerStatuses = append(status.ContainerStatuses, c.report(c.Status.State.Running != nil))
	}
	return status
}

func (s *podState) phase() corev1.PodPhase {
	unfinished := slices.ContainsFunc(s.Main, func(c *containerState) bool { return c.Status.State.Terminated == nil })
	switch {
	case slices.ContainsFunc(s.Init, (*containerState).failed):
		return corev1.PodFailed
	case !slices.ContainsFunc(s.Main, (*containerState).hasRun):
		return corev1.PodPending
	case unfinished:
		return corev1.PodRunning
	case slices.ContainsFunc(s.Main, (*containerState).failed):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

func (c *containerState) report(ready bool) corev1.ContainerStatus {
	status := *c.Status.DeepCopy()
	status.Ready, status.Started = ready, new(status.State.Running != nil)
	return status
}

func (c *containerState) hasRun() bool {
	return c.Status.State.Waiting == nil || c.Status.LastTerminationState.Terminated != nil
}

func (c *containerState) succeeded() bool {
	return c.Status.State.Terminated != nil && c.Status.State.Terminated.ExitCode == 0
}

func (c *containerState) failed() bool { return c.Status.State.Terminated != nil && !c.succeeded() }

func (c *containerState) started() {
	if c.hasRun() {
		c.Status.RestartCount++
	}
	c.Status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
}

// exited applies the restart policy to a running container.
func (c *containerState) exited(exit *corev1.ContainerStateTerminated, mayRestart bool) {
	exit.StartedAt, exit.FinishedAt = c.Status.State.Running.StartedAt, metav1.Now()
	c.Status.State = corev1.ContainerState{Terminated: exit}
	finished := c.Restart == corev1.RestartPolicyNever || c.Restart == corev1.RestartPolicyOnFailure && exit.ExitCode == 0
	if mayRestart && !finished {
		c.Status.LastTerminationState = c.Status.State
		c.Status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	}
}

// abandon finishes a container that is waiting to run.
func (c *containerState) abandon() {
	switch {
	case c.Status.State.Waiting == nil:
	case c.hasRun():
		c.Status.State, c.Status.LastTerminationState = c.Status.LastTerminationState, corev1.ContainerState{}
	default:
		c.Status.State = corev1.ContainerState{Terminated: killed("The pod was stopped before the container started")}
	}
}

func killed(message string) *corev1.ContainerStateTerminated {
	return &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown", Message: message}
}

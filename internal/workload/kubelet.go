package workload

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const kubelet = "kubelet"

// run gives a pod the status that a kubelet reports once it has started it.
func (r random) run(pod *corev1.Pod, on host, at time.Time) {
	ip := r.podIP()
	status := corev1.PodStatus{
		ObservedGeneration: pod.Generation,
		Phase:              corev1.PodRunning,
		HostIP:             on.ip,
		HostIPs:            []corev1.HostIP{{IP: on.ip}},
		PodIP:              ip,
		PodIPs:             []corev1.PodIP{{IP: ip}},
		StartTime:          new(metav1.NewTime(at)),
		QOSClass:           corev1.PodQOSBestEffort,
	}
	for c := range containersOf(pod) {
		if len(c.Resources.Requests) > 0 {
			status.QOSClass = corev1.PodQOSBurstable
		}
	}

	scheduled := at
	later := func() time.Time {
		at = at.Add(r.seconds(1, 8))
		return at
	}
	sandboxed := later()
	for i := range pod.Spec.InitContainers {
		s := r.containerStatus(&pod.Spec.InitContainers[i])
		s.Started = new(false)
		s.State.Terminated = &corev1.ContainerStateTerminated{
			Reason: "Completed", StartedAt: metav1.NewTime(later()), FinishedAt: metav1.NewTime(later()), ContainerID: s.ContainerID,
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	initialized := later()
	for i := range pod.Spec.Containers {
		s := r.containerStatus(&pod.Spec.Containers[i])
		s.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(later())}
		status.ContainerStatuses = append(status.ContainerStatuses, s)
	}
	ready := later()
	since := func(kind corev1.PodConditionType, t time.Time) corev1.PodCondition {
		return corev1.PodCondition{Type: kind, ObservedGeneration: pod.Generation, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(t)}
	}
	status.Conditions = []corev1.PodCondition{
		since(corev1.PodReadyToStartContainers, sandboxed),
		since(corev1.PodInitialized, initialized),
		since(corev1.PodReady, ready),
		since(corev1.ContainersReady, ready),
		since(corev1.PodScheduled, scheduled),
	}
	pod.Status = status

	entry := managedEntry(kubelet, "v1", ready, kubeletFields(&status))
	entry.Subresource = "status"
	pod.ManagedFields = append(slices.DeleteFunc(pod.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == kubelet }), entry)
}

func (r random) containerStatus(c *corev1.Container) corev1.ContainerStatus {
	repository, _, _ := strings.Cut(c.Image, ":")
	s := corev1.ContainerStatus{
		Name:               c.Name,
		Ready:              true,
		Started:            new(true),
		Image:              c.Image,
		ImageID:            fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(c.Image))),
		ContainerID:        r.containerID(),
		AllocatedResources: c.Resources.Requests.DeepCopy(),
		Resources:          c.Resources.DeepCopy(),
	}
	for _, mount := range c.VolumeMounts {
		mounted := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
		if mount.ReadOnly {
			mounted.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
		}
		s.VolumeMounts = append(s.VolumeMounts, mounted)
	}
	return s
}

func (r random) containerID() string { return "containerd://" + r.hex(64) }

// kubeletFields is written out, not derived by fieldsOf, since it is needed for
// every pod and has nearly one form.
func kubeletFields(status *corev1.PodStatus) string {
	const (
		condition = `{".":{},"f:lastProbeTime":{},"f:lastTransitionTime":{},"f:observedGeneration":{},"f:status":{},"f:type":{}}`
		start     = `{"f:status":{"f:conditions":{` +
			`"k:{\"type\":\"ContainersReady\"}":` + condition +
			`,"k:{\"type\":\"Initialized\"}":` + condition +
			`,"k:{\"type\":\"PodReadyToStartContainers\"}":` + condition +
			`,"k:{\"type\":\"PodScheduled\"}":{"f:observedGeneration":{}}` +
			`,"k:{\"type\":\"Ready\"}":` + condition +
			`},"f:containerStatuses":{},"f:hostIP":{},"f:hostIPs":{},`
	)
	initContainers := ""
	if len(status.InitContainerStatuses) > 0 {
		initContainers = `"f:initContainerStatuses":{},`
	}
	return start + initContainers + `"f:observedGeneration":{},"f:phase":{},"f:podIP":{},` +
		`"f:podIPs":{".":{},"k:{\"ip\":\"` + status.PodIP + `\"}":{".":{},"f:ip":{}}},"f:startTime":{}}}`
}

// restart reports that one container has crashed and come back that many times.
func (r random) restart(pod *corev1.Pod, times int) {
	s := &pod.Status.ContainerStatuses[r.IntN(len(pod.Status.ContainerStatuses))]
	at := r.touch(pod, kubelet)
	crash := &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", FinishedAt: metav1.NewTime(at.Add(-time.Second)), ContainerID: s.ContainerID}
	if r.percent(50) {
		crash.ExitCode, crash.Reason = 137, "OOMKilled"
	}
	if s.State.Running != nil {
		crash.StartedAt = s.State.Running.StartedAt
	}
	s.LastTerminationState = corev1.ContainerState{Terminated: crash}
	s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(at)}}
	s.ContainerID = r.containerID()
	s.RestartCount += int32(times)
}

// flipReadiness reports that a readiness probe has begun to fail, or to pass.
func (r random) flipReadiness(pod *corev1.Pod) {
	s := &pod.Status.ContainerStatuses[0]
	s.Ready = !s.Ready
	at := r.touch(pod, kubelet)
	for i := range pod.Status.Conditions {
		c := &pod.Status.Conditions[i]
		if c.Type != corev1.PodReady && c.Type != corev1.ContainersReady {
			continue
		}
		c.Status, c.Reason, c.Message, c.LastTransitionTime = corev1.ConditionTrue, "", "", metav1.NewTime(at)
		if !s.Ready {
			c.Status, c.Reason, c.Message = corev1.ConditionFalse, "ContainersNotReady", "containers with unready status: ["+s.Name+"]"
		}
	}
}

// touch records a write by manager, some time after the pod's last one.
func (r random) touch(pod *corev1.Pod, manager string) time.Time {
	at := pod.CreationTimestamp.Time
	for _, entry := range pod.ManagedFields {
		if entry.Time != nil && entry.Time.After(at) {
			at = entry.Time.Time
		}
	}
	at = at.Add(r.seconds(10, 3600))
	for i := range pod.ManagedFields {
		if pod.ManagedFields[i].Manager == manager {
			pod.ManagedFields[i].Time = new(metav1.NewTime(at))
		}
	}
	return at
}

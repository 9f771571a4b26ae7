package podsync

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ErrNotFound is what [Provider.PodStatus] returns, or wraps, for a pod of which the
// provider holds nothing. No other error is taken to mean that.
var ErrNotFound = errors.New("the provider has no such pod")

// A PodID identifies a pod. Names are reused, so look pods up by UID.
type PodID struct {
	Namespace, Name string
	UID             types.UID
}

// IDOf returns a pod's identity.
func IDOf(pod *corev1.Pod) PodID {
	return PodID{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// A Provider runs pods. Calls about one pod never overlap, and calls about different
// pods do. A call that fails is reported in the pod's status and events, and is made
// again after a back-off.
//
// It will gain no methods. Further abilities come as interfaces such as [Notifier].
type Provider interface {
	// CreatePod starts a pod, and need not wait for its containers. From its return
	// until DeletePod, PodStatus and ListPods must report the pod, even once it has
	// finished.
	//
	// The pod is the provider's to keep. Its containers have literal values in Env,
	// Command and Args, which include those of Secrets, and no EnvFrom.
	CreatePod(ctx context.Context, pod *corev1.Pod) error

	// UpdatePod gives the provider a pod, in the same form, whose spec, labels or
	// annotations have changed. It is also called once for each unfinished pod that
	// the provider held before [Run] began.
	UpdatePod(ctx context.Context, pod *corev1.Pod) error

	// StopPod asks a pod's containers to exit for good, and does not wait. DeletePod
	// follows when the pod's phase is Succeeded or Failed, or else after grace. It is
	// called again if the grace period is shortened.
	StopPod(ctx context.Context, id PodID, grace time.Duration) error

	// DeletePod kills what is left of a pod and forgets it. It returns nil once
	// nothing of the pod runs, which includes a pod that it does not know.
	DeletePod(ctx context.Context, id PodID) error

	// PodStatus returns a pod's phase, reason, message, addresses, start time,
	// container statuses and conditions, or [ErrNotFound]. The conditions Initialized,
	// ContainersReady and Ready are derived where they are left out. The provider must
	// not change the result afterwards.
	PodStatus(ctx context.Context, id PodID) (*corev1.PodStatus, error)

	// ListPods returns every pod that the provider holds for this node, as [IDOf]
	// gave it.
	ListPods(ctx context.Context) ([]PodID, error)
}

// A Notifier is a Provider that says when a status has changed, and so is not polled.
type Notifier interface {
	// NotifyPods is called once, before any other method, and must not block. Until
	// ctx ends, the provider calls changed after each change to a pod's status. That
	// never blocks, and is safe from any goroutine and under any lock.
	NotifyPods(ctx context.Context, changed func(types.UID))
}

// An Addresser is a Provider that knows a pod's addresses before it starts. Without
// it, a variable that refers to status.podIP or status.hostIP has what the pod's
// status has, which for a new pod is nothing.
type Addresser interface {
	// PodAddresses is called before each CreatePod and UpdatePod.
	PodAddresses(ctx context.Context, id PodID) (Addresses, error)
}

// Addresses are those of a pod and of its host, each with the primary one first.
type Addresses struct {
	Host []corev1.HostIP
	Pod  []corev1.PodIP
}

package podsync_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubestow/kubestow/podsync"
)

// A fakeProvider's pods run until the test says otherwise. It fails the test if calls
// about one pod overlap, or if it is made to hold two pods of one name.
type fakeProvider struct {
	t *testing.T

	mu       sync.Mutex
	pods     map[types.UID]*corev1.Pod
	calls    []string
	hooks    map[string]func(context.Context) error
	busy     map[types.UID]bool
	peakBusy int
	changed  func(types.UID)
}

type notifying struct{ *fakeProvider }

func (n notifying) NotifyPods(_ context.Context, changed func(types.UID)) {
	n.locked(func() { n.changed = changed })
}

func newFakeProvider(t *testing.T) *fakeProvider {
	return &fakeProvider{
		t: t, pods: map[types.UID]*corev1.Pod{}, hooks: map[string]func(context.Context) error{},
		busy: map[types.UID]bool{}, changed: func(types.UID) {},
	}
}

func (f *fakeProvider) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// before has each call of a verb run hook first, and fail if that does.
func (f *fakeProvider) before(verb string, hook func(context.Context) error) (undo func()) {
	f.locked(func() { f.hooks[verb] = hook })
	return func() { f.before(verb, nil) }
}

func (f *fakeProvider) fail(verb string, err error) (heal func()) {
	return f.before(verb, func(context.Context) error { return err })
}

func (f *fakeProvider) call(ctx context.Context, verb string, uid types.UID, detail string, do func()) error {
	var hook func(context.Context) error
	f.locked(func() {
		if f.busy[uid] {
			f.t.Errorf("%s overlaps another call about %s", verb, uid)
		}
		f.busy[uid], hook = true, f.hooks[verb]
		f.peakBusy = max(f.peakBusy, len(f.busy))
		if verb != "status" && verb != "list" {
			f.calls = append(f.calls, verb+" "+string(uid)+detail)
		}
	})
	defer f.locked(func() { delete(f.busy, uid) })
	if hook != nil {
		if err := hook(ctx); err != nil {
			return err
		}
	}
	f.locked(do)
	return nil
}

func (f *fakeProvider) takeCalls() (calls []string) {
	f.locked(func() { calls, f.calls = f.calls, nil })
	return calls
}

// hold needs the lock once podsync runs.
func (f *fakeProvider) hold(pod *corev1.Pod) {
	for _, other := range f.pods {
		if other.Name == pod.Name {
			f.t.Errorf("%s was created beside %s", pod.UID, other.UID)
		}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	f.pods[pod.UID] = pod.DeepCopy()
	f.pods[pod.UID].Status = corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: "127.0.0.1",
		ContainerStatuses: []corev1.ContainerStatus{{Name: "app", Ready: true, State: running}},
	}
}

func (f *fakeProvider) container(uid types.UID) (c corev1.Container) {
	f.locked(func() { c = f.pods[uid].Spec.Containers[0] })
	return c
}

func (f *fakeProvider) exit(uid types.UID, code int32, message string) {
	f.locked(func() {
		status := &f.pods[uid].Status
		if status.Phase = corev1.PodSucceeded; code != 0 {
			status.Phase = corev1.PodFailed
		}
		exit := &corev1.ContainerStateTerminated{ExitCode: code, Message: message}
		status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Terminated: exit}}}
		f.changed(uid)
	})
}

func (f *fakeProvider) CreatePod(ctx context.Context, pod *corev1.Pod) error {
	return f.call(ctx, "create", pod.UID, "", func() { f.hold(pod) })
}

func (f *fakeProvider) UpdatePod(ctx context.Context, pod *corev1.Pod) error {
	return f.call(ctx, "update", pod.UID, "", func() { f.pods[pod.UID].Spec = pod.Spec })
}

func (f *fakeProvider) StopPod(ctx context.Context, id podsync.PodID, grace time.Duration) error {
	return f.call(ctx, "stop", id.UID, fmt.Sprint(" ", grace.Round(time.Second)), func() {})
}

func (f *fakeProvider) DeletePod(ctx context.Context, id podsync.PodID) error {
	return f.call(ctx, "delete", id.UID, "", func() { delete(f.pods, id.UID) })
}

func (f *fakeProvider) PodStatus(ctx context.Context, id podsync.PodID) (status *corev1.PodStatus, err error) {
	err = f.call(ctx, "status", id.UID, "", func() {
		if pod := f.pods[id.UID]; pod != nil {
			status = pod.Status.DeepCopy()
		}
	})
	if err == nil && status == nil {
		err = fmt.Errorf("%s: %w", id.Name, podsync.ErrNotFound)
	}
	return status, err
}

func (f *fakeProvider) ListPods(ctx context.Context) (ids []podsync.PodID, err error) {
	err = f.call(ctx, "list", "", "", func() {
		for _, pod := range f.pods {
			ids = append(ids, podsync.IDOf(pod))
		}
	})
	return ids, err
}

package podsync_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/podsync"
	"github.com/kubestow/kubestow/stowtest"
)

// A printer is a provider whose pods print their command and are done.
type printer struct{ pods sync.Map }

func (p *printer) CreatePod(_ context.Context, pod *corev1.Pod) error {
	fmt.Println(pod.Spec.Containers[0].Command)
	p.pods.Store(podsync.IDOf(pod), true)
	return nil
}

func (p *printer) UpdatePod(context.Context, *corev1.Pod) error { return nil }

func (p *printer) StopPod(context.Context, podsync.PodID, time.Duration) error { return nil }

func (p *printer) DeletePod(_ context.Context, id podsync.PodID) error {
	p.pods.Delete(id)
	return nil
}

func (p *printer) PodStatus(_ context.Context, id podsync.PodID) (*corev1.PodStatus, error) {
	if _, ok := p.pods.Load(id); !ok {
		return nil, podsync.ErrNotFound
	}
	return &corev1.PodStatus{Phase: corev1.PodSucceeded}, nil
}

func (p *printer) ListPods(context.Context) (ids []podsync.PodID, _ error) {
	for id := range p.pods.Range {
		ids = append(ids, id.(podsync.PodID))
	}
	return ids, nil
}

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	server := stowtest.NewServer()
	defer server.Close()
	check(server.Put(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "greeter"},
		Spec: corev1.PodSpec{NodeName: "node-7", Containers: []corev1.Container{{
			Name:    "greet",
			Command: []string{"echo", "hello from $(NODE)"},
			Env: []corev1.EnvVar{{
				Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}},
			}},
		}}},
	}))
	config := server.Config()
	cache, err := kubestow.New(config)
	check(err)
	defer cache.Close()

	// End the example when the pod's status has reached the cluster.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	pods, err := kubestow.Watch[corev1.Pod](ctx, cache)
	check(err)
	go func() {
		for change := range pods.Changes(ctx) {
			if phase := change.Latest().Object().Status.Phase; phase == corev1.PodSucceeded {
				fmt.Println(change.Latest().Key(), phase)
				stop()
			}
		}
	}()

	err = podsync.Run(ctx, podsync.Config{
		NodeName: "node-7",
		Provider: &printer{},
		Cache:    cache,
		Client:   corev1client.NewForConfigOrDie(config),
	})
	check(err)
	// Output:
	// [echo hello from node-7]
	// shop/greeter Succeeded
}

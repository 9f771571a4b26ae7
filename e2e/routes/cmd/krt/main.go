// Command krt keeps the route table with Istio's krt. The driver builds and starts it.
package main

import (
	"context"
	"sync/atomic"

	"istio.io/istio/pkg/kube"
	"istio.io/istio/pkg/kube/krt"
	"istio.io/istio/pkg/log"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/e2e/routes/subject"
)

func main() { subject.Main(start) }

func start(ctx context.Context, config *rest.Config, publish func(string, *subject.Route)) (func() uint64, error) {
	logging := log.DefaultOptions()
	logging.OutputPaths = []string{"stderr"}
	logging.SetDefaultOutputLevel(log.OverrideScopeName, log.WarnLevel)
	if err := log.Configure(logging); err != nil {
		return nil, err
	}
	client, err := kube.NewClient(kube.NewClientConfigForRestConfig(config), "")
	if err != nil {
		return nil, err
	}
	var recomputations atomic.Uint64
	// These informers strip managedFields.
	routes := newTable(krt.NewInformer[*corev1.Service](client), krt.NewInformer[*corev1.Pod](client), krt.NewInformer[*corev1.Secret](client), &recomputations)
	routes.Register(func(event krt.Event[route]) {
		if event.New == nil {
			publish(event.Old.ResourceName(), nil)
		} else {
			publish(event.New.ResourceName(), &event.New.Route)
		}
	})
	client.RunAndWait(ctx.Done())
	return recomputations.Load, nil
}

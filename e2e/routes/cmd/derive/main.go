// Command derive keeps the route table as examples/routes does. The driver builds and starts it.
package main

import (
	"context"
	"errors"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/derive"
	"github.com/kubestow/kubestow/e2e/routes/subject"
	"github.com/kubestow/kubestow/examples/routes/routetable"
)

func main() { subject.Main(start) }

func start(ctx context.Context, config *rest.Config, publish func(string, *subject.Route)) (func() uint64, error) {
	cache, err := kubestow.New(config, kubestow.WithOnDemand(corev1.Resource("secrets")))
	if err != nil {
		return nil, err
	}
	services, servicesErr := kubestow.Watch[corev1.Service](ctx, cache)
	pods, podsErr := kubestow.Watch[corev1.Pod](ctx, cache)
	secrets, secretsErr := kubestow.Watch[corev1.Secret](ctx, cache)
	if err := errors.Join(servicesErr, podsErr, secretsErr); err != nil {
		return nil, err
	}
	graph := derive.NewGraph()
	routes := routetable.New(graph, services, pods, secrets)
	go func() { log.Fatal("the graph ended: ", graph.Run(ctx)) }()
	go func() {
		for change := range routes.Changes(ctx) {
			publish(change.Latest().Key().String(), (*subject.Route)(change.New.Shared()))
		}
	}()
	return func() uint64 { return routes.Status().Derived.Recomputations }, nil
}

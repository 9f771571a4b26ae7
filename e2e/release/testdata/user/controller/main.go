// Command controller uses kubestow's own controller.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"example.com/user/shop"
	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
)

func main() { shop.Run(run) }

func run(ctx context.Context, config *rest.Config, report func(*corev1.Pod)) error {
	cache, err := kubestow.New(config)
	if err != nil {
		return err
	}
	defer cache.Close()
	pods, err := kubestow.Watch[corev1.Pod](context.WithoutCancel(ctx), cache)
	if err != nil {
		return err
	}
	reporter, err := controller.New("reporter", func(ctx context.Context, key controller.Key) (controller.Result, error) {
		snapshot, err := pods.Snapshot(ctx)
		if err != nil {
			return controller.Result{}, err
		}
		pod, err := snapshot.Get(key.Namespace, key.Name)
		if err != nil {
			return controller.Result{}, err
		}
		report(pod)
		return controller.Result{}, nil
	})
	if err != nil {
		return err
	}
	controller.Watch(ctx, reporter, pods, controller.Self)
	return reporter.Run(ctx)
}

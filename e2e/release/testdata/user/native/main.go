// Command native uses the native API.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"example.com/user/shop"
	"github.com/kubestow/kubestow"
)

func main() { shop.Run(run) }

func run(ctx context.Context, config *rest.Config, report func(*corev1.Pod)) error {
	cache, err := kubestow.New(config)
	if err != nil {
		return err
	}
	defer cache.Close()
	pods, err := kubestow.Watch[corev1.Pod](ctx, cache)
	if err != nil {
		return err
	}
	snapshot, err := pods.Snapshot(ctx)
	if err != nil {
		return err
	}
	pod, err := snapshot.Get("shop", "web-0")
	if err != nil {
		return err
	}
	report(pod)
	return nil
}

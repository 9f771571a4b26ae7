// Command informers is a client-go program with the one changed line.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"example.com/user/shop"
	"github.com/kubestow/kubestow/informers"
)

func main() { shop.Run(run) }

func run(ctx context.Context, config *rest.Config, report func(*corev1.Pod)) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	pods := factory.Core().V1().Pods().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	pod, err := pods.Pods("shop").Get("web-0")
	if err != nil {
		return err
	}
	report(pod)
	factory.Shutdown()
	return nil
}

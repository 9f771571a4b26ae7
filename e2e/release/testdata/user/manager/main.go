// Command manager is a controller-runtime program with the one changed line.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"example.com/user/shop"
	"github.com/kubestow/kubestow/stowcache"
)

func main() { shop.Run(run) }

func run(ctx context.Context, config *rest.Config, report func(*corev1.Pod)) error {
	manager, err := ctrl.NewManager(config, ctrl.Options{NewCache: stowcache.New, Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).Complete(
		reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
			var pod corev1.Pod
			if err := manager.GetClient().Get(ctx, request.NamespacedName, &pod); err != nil {
				return ctrl.Result{}, err
			}
			report(&pod)
			return ctrl.Result{}, nil
		}))
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

package shardmanager_test

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubestow/kubestow/sharding"
	"github.com/kubestow/kubestow/sharding/shardmanager"
	"github.com/kubestow/kubestow/stowcache"
)

func Example() {
	config := ctrl.GetConfigOrDie()
	reconciler := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })

	shards, err := sharding.New(config, sharding.Options{Namespace: "ops", Name: "labeller"})
	check(err)
	manager, err := ctrl.NewManager(config, ctrl.Options{NewCache: stowcache.NewWith(shards.CacheOption())})
	check(err)
	check(manager.Add(shardmanager.Runnable(shards)))
	check(ctrl.NewControllerManagedBy(manager).
		For(&corev1.Node{}).
		WatchesRawSource(shardmanager.Gained(shards, manager.GetCache(), &corev1.Node{})).
		Complete(shardmanager.Reconciler(shards, reconciler)))

	check(manager.Start(ctrl.SetupSignalHandler()))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

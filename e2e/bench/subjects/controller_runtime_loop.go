package subjects

import (
	"context"
	"log"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
	"github.com/kubestow/kubestow/e2e/bench/scenario"
)

const loopWorkers = 4

// reconcilePod is the reconciler of both loops. It reads its own copy of the pod,
// and finds nothing to do, as most reconciles after a start do.
func reconcilePod(cache *scenario.Cache, setup scenario.Setup, key types.NamespacedName) error {
	pod, err := cache.Get(key)
	if err == nil {
		setup.OnAdd(pod)
	}
	return err
}

// controllerLoop is package controller on the native API.
func controllerLoop(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	cache, err := kubestow.New(setup.Config, optionsFor(setup.ListMode)...)
	if err != nil {
		return nil, err
	}
	pods, err := kubestow.Watch[corev1.Pod](ctx, cache)
	if err != nil {
		return nil, err
	}
	reader := &scenario.Cache{
		Len: func() (int, error) { return pods.Status().Objects, nil },
		Get: func(key types.NamespacedName) (metav1.Object, error) {
			snapshot, err := pods.Snapshot(ctx)
			if err != nil {
				return nil, err
			}
			return snapshot.Get(key.Namespace, key.Name)
		},
	}
	c, err := controller.New("pods", func(_ context.Context, key controller.Key) (controller.Result, error) {
		return controller.Result{}, reconcilePod(reader, setup, key)
	}, controller.WithWorkers(loopWorkers))
	if err != nil {
		return nil, err
	}
	controller.Watch(ctx, c, pods, controller.Self)
	go mustRun(klog.NewContext(ctx, logr.Discard()), c.Run)
	return reader, nil
}

// controllerRuntimeLoop is a manager with one controller, as it comes.
func controllerRuntimeLoop(ctx context.Context, setup scenario.Setup) (*scenario.Cache, error) {
	runtimelog.SetLogger(logr.Discard())
	mgr, err := manager.New(setup.Config, manager.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	reader := &scenario.Cache{
		Len: func() (int, error) {
			var pods corev1.PodList
			err := mgr.GetClient().List(ctx, &pods)
			return len(pods.Items), err
		},
		Get: func(key types.NamespacedName) (metav1.Object, error) {
			pod := new(corev1.Pod)
			return pod, mgr.GetClient().Get(ctx, key, pod)
		},
	}
	err = builder.ControllerManagedBy(mgr).For(&corev1.Pod{}).
		WithOptions(runtimecontroller.Options{MaxConcurrentReconciles: loopWorkers}).
		Complete(reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, reconcilePod(reader, setup, request.NamespacedName)
		}))
	if err != nil {
		return nil, err
	}
	go mustRun(ctx, mgr.Start)
	return reader, nil
}

// mustRun ends the subject's process if a loop fails, since the scenario waits on it.
func mustRun(ctx context.Context, start func(context.Context) error) {
	if err := start(ctx); err != nil {
		log.Fatal(err)
	}
}

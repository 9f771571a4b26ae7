package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowcache"
)

// annotation holds the number or percentage of a Deployment's pods that may be
// unavailable.
const annotation = "example.com/max-unavailable"

// newManager returns a manager that runs the controller, and serves /readyz at an address.
func newManager(cluster *rest.Config, probeAddress string) (ctrl.Manager, error) {
	// TrackWrites is optional. With it, a reconcile never misses the budget that the last one made.
	manager, err := ctrl.NewManager(kubestow.TrackWrites(cluster), ctrl.Options{
		NewCache:               stowcache.New, // The one line that adopts kubestow.
		HealthProbeBindAddress: probeAddress,
		Metrics:                metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return nil, err
	}
	reporter, err := stowcache.Reporter(manager.GetCache())
	if err != nil {
		return nil, err
	}
	if err := manager.AddReadyzCheck("cache", health.Ready(reporter, 5*time.Minute).Run); err != nil {
		return nil, err
	}
	return manager, ctrl.NewControllerManagedBy(manager).
		For(&appsv1.Deployment{}).
		Owns(&policyv1.PodDisruptionBudget{}).
		Complete(reconcile.AsReconciler(manager.GetClient(), reconciler{manager.GetClient()}))
}

type reconciler struct{ client client.Client }

// Reconcile is not called for a deleted Deployment. The garbage collector removes its budget.
func (r reconciler) Reconcile(ctx context.Context, deployment *appsv1.Deployment) (ctrl.Result, error) {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: deployment.Name}}
	limit, wanted := deployment.Annotations[annotation]
	if !wanted || deployment.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(r.remove(ctx, deployment, budget))
	}
	_, err := ctrl.CreateOrUpdate(ctx, r.client, budget, func() error {
		if budget.UID != "" && !metav1.IsControlledBy(budget, deployment) {
			return fmt.Errorf("the budget %s belongs to someone else", budget.Name)
		}
		budget.Spec.Selector, budget.Spec.MaxUnavailable = deployment.Spec.Selector, new(intstr.Parse(limit))
		return ctrl.SetControllerReference(deployment, budget, r.client.Scheme())
	})
	return ctrl.Result{}, err
}

func (r reconciler) remove(ctx context.Context, deployment *appsv1.Deployment, budget *policyv1.PodDisruptionBudget) error {
	err := r.client.Get(ctx, client.ObjectKeyFromObject(budget), budget)
	if err != nil || !metav1.IsControlledBy(budget, deployment) {
		return err
	}
	return r.client.Delete(ctx, budget, client.Preconditions{UID: &budget.UID})
}

package stowcache_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow/e2e/example"
)

func TestManagerExampleKeepsABudgetForADeployment(t *testing.T) {
	t.Parallel()
	c, ctx := admin(t), t.Context()
	const annotation = "example.com/max-unavailable"
	example.Start(t, "manager", "--kubeconfig", plane.Kubeconfig(), "--probe-address", "127.0.0.1:0")

	app := map[string]string{"app": "web"}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: newNamespace(t), Name: "web", Annotations: map[string]string{annotation: "1"}},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: app}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: app},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
		}},
	}
	var budget policyv1.PodDisruptionBudget
	observe := func() string {
		err := c.Get(ctx, client.ObjectKeyFromObject(deployment), &budget)
		if apierrors.IsNotFound(err) {
			return "none"
		}
		must(t, err)
		return fmt.Sprint(budget.Spec.MaxUnavailable, " of ", budget.Spec.Selector.MatchLabels["app"], ", owned ", metav1.IsControlledBy(&budget, deployment))
	}

	must(t, c.Create(ctx, deployment))
	eventually(t, "at first", "1 of web, owned true", observe)

	budget.Spec.MaxUnavailable = new(intstr.FromInt32(7))
	must(t, c.Update(ctx, &budget))
	eventually(t, "after someone's edit", "1 of web, owned true", observe)

	must(t, c.Delete(ctx, &budget))
	eventually(t, "after someone's delete", "1 of web, owned true", observe)

	deployment.Annotations[annotation] = "25%"
	must(t, c.Update(ctx, deployment))
	eventually(t, "after a new limit", "25% of web, owned true", observe)

	deployment.Annotations = nil
	must(t, c.Update(ctx, deployment))
	eventually(t, "without the annotation", "none", observe)
}

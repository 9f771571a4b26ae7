// Package controller_test runs package controller on a real control plane.
package controller_test

import (
	"context"
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
	"github.com/kubestow/kubestow/e2e/controlplane"
)

const namespace = "default"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A replica signs each ConfigMap that has no signature with its name, while it leads.
type replica struct {
	controller *controller.Controller[controller.Key]
	stop       context.CancelFunc
	ended      chan struct{}
	err        error
}

func startReplica(t *testing.T, config *rest.Config, name string) *replica {
	client := kubernetes.NewForConfigOrDie(config)
	cache, err := kubestow.New(config)
	must(t, err)
	t.Cleanup(cache.Close)
	configMaps, err := kubestow.Watch[corev1.ConfigMap](t.Context(), cache, kubestow.InNamespace(namespace))
	must(t, err)

	c, err := controller.New(name, func(ctx context.Context, key controller.Key) (controller.Result, error) {
		snap, err := configMaps.Snapshot(ctx)
		if err != nil {
			return controller.Result{}, err
		}
		configMap, err := snap.Get(key.Namespace, key.Name)
		if err == nil && configMap.Data == nil {
			configMap.Data = map[string]string{"by": name}
			_, err = client.CoreV1().ConfigMaps(key.Namespace).Update(ctx, configMap, metav1.UpdateOptions{})
		}
		return controller.Result{}, err
	})
	must(t, err)
	controller.Watch(t.Context(), c, configMaps, controller.Self)

	ctx, stop := context.WithCancel(t.Context())
	r := &replica{controller: c, stop: stop, ended: make(chan struct{})}
	election := controller.Election{
		Client: client.CoordinationV1(), Namespace: namespace, Name: "signer", Identity: name,
		LeaseDuration: 6 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: 200 * time.Millisecond,
	}
	go func() {
		defer close(r.ended)
		r.err = election.Lead(ctx, c.Run)
	}()
	t.Cleanup(func() { <-r.ended })
	return r
}

func TestLeadershipPassesOnAStopAndOnAPartition(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{})
	ctx, configMaps := t.Context(), plane.Client().CoreV1().ConfigMaps(namespace)
	// The replicas have only the rights that the documentation asks for.
	_, err := plane.Grant(ctx, "signer", namespace, coordinationv1.Resource("leases"), "get", "create", "update")
	must(t, err)
	_, err = plane.Grant(ctx, "signer", namespace, corev1.Resource("configmaps"), "list", "watch", "update")
	must(t, err)
	config := plane.UserConfig("signer")
	link, err := plane.NewProxy()
	must(t, err)
	defer link.Close()

	expectSigner := func(want string) {
		t.Helper()
		configMap, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
		must(t, err)
		must(t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			configMap, err = configMaps.Get(ctx, configMap.Name, metav1.GetOptions{})
			return err == nil && configMap.Data != nil, err
		}))
		if got := configMap.Data["by"]; got != want {
			t.Fatalf("signed by %s, want %s", got, want)
		}
	}

	first := startReplica(t, config, "first")
	expectSigner("first")
	second := startReplica(t, link.Config(config), "second")
	expectSigner("first")
	if stats := second.controller.Stats(); stats.Succeeded+stats.Failed > 0 {
		t.Fatalf("a standby reconciled: %+v", stats)
	}

	first.stop()
	<-first.ended
	must(t, first.err)
	lease, err := plane.Client().CoordinationV1().Leases(namespace).Get(ctx, "signer", metav1.GetOptions{})
	must(t, err)
	if *lease.Spec.HolderIdentity == "first" {
		t.Fatal("the lease was not released")
	}
	expectSigner("second")

	startReplica(t, config, "third")
	link.Hold()
	expectSigner("third")
	select {
	case <-second.ended:
		if !errors.Is(second.err, controller.ErrLeaseLost) {
			t.Errorf("the cut-off leader returned %v", second.err)
		}
	default:
		t.Error("the cut-off leader still runs beside the new one")
	}
}

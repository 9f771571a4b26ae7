package sharding

import (
	"fmt"
	"slices"
	"testing"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	servertesting "k8s.io/apiextensions-apiserver/pkg/cmd/server/testing"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/e2e/controlplane"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/shard"
	"github.com/kubestow/kubestow/internal/workload"
)

// Servers can honour shardSelector from Kubernetes 1.36. This runs the part of one that
// serves custom resources. It has no Leases, so the test sets the shares itself.
func TestTheServerAgreesOnTheShards(t *testing.T) {
	ctx, plane := t.Context(), controlplane.New(t, controlplane.Options{})
	server, err := servertesting.StartTestServer(t, nil, []string{
		"--feature-gates=ShardedListAndWatch=true", "--enable-priority-and-fairness=false", "--authentication-skip-lookup",
		"--etcd-prefix=/sharded", "--etcd-servers=" + plane.EtcdURL(),
		"--kubeconfig=" + plane.Kubeconfig(), "--authorization-kubeconfig=" + plane.Kubeconfig(), "--authentication-kubeconfig=" + plane.Kubeconfig(),
		"--disable-admission-plugins=NamespaceLifecycle,MutatingAdmissionPolicy,ValidatingAdmissionPolicy,MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
	}, nil)
	check(t, err)
	t.Cleanup(server.TearDownFn)
	kind := workload.WidgetKind()
	resource := kind.GroupVersion().WithResource("widgets")
	definitions := apiextensions.NewForConfigOrDie(server.ClientConfig).ApiextensionsV1().CustomResourceDefinitions()
	_, err = definitions.Create(ctx, controlplane.NewCRD(kind, resource.Resource), metav1.CreateOptions{})
	check(t, err)
	widgets := dynamic.NewForConfigOrDie(server.ClientConfig).Resource(resource)

	everything := shard.NewShare(shard.Layout{Count: 1, Ranged: true}, 0).Selector()
	eventually(t, func() error {
		_, err := widgets.List(ctx, metav1.ListOptions{ShardSelector: everything})
		return err
	})
	var namespaces []string
	for i := range 30 {
		namespaces = append(namespaces, fmt.Sprint(i, "-team"))
	}

	var shards engine.ShardSet
	cache, err := kubestow.New(server.ClientConfig, kubestow.Option(engine.NewOption(func(config *engine.Config) error {
		config.Shards = &shards
		return nil
	})))
	check(t, err)
	defer cache.Close()
	mirror, err := kubestow.Watch[unstructured.Unstructured](ctx, cache, kubestow.OfResource(resource))
	check(t, err)

	layout := shard.Layout{Count: 6, Ranged: true}
	for round, numbers := range [][]int{{0, 1, 4}, {1, 2, 3, 5}, {}} {
		share := shard.NewShare(layout, numbers...)
		shards.Set(share)
		_, err := mirror.Snapshot(ctx)
		check(t, err)
		want := 0
		for _, namespace := range namespaces {
			widget := &unstructured.Unstructured{}
			widget.SetGroupVersionKind(kind)
			widget.SetName(fmt.Sprint("round-", round))
			_, err := widgets.Namespace(namespace).Create(ctx, widget, metav1.CreateOptions{})
			if check(t, err); share.Has(namespace) {
				want += round + 1
			}
		}
		list, err := widgets.List(ctx, metav1.ListOptions{ShardSelector: share.Selector()})
		check(t, err)
		foreign := slices.ContainsFunc(list.Items, func(w unstructured.Unstructured) bool { return !share.Has(w.GetNamespace()) })
		if foreign || len(list.Items) != want {
			t.Errorf("%s listed %d widgets, want the %d of shards %v", share.Selector(), len(list.Items), want, numbers)
		}
		eventually(t, func() error {
			if got := mirror.Status().Objects; got != want {
				return fmt.Errorf("the mirror of shards %v has %d widgets, want %d", numbers, got, want)
			}
			return nil
		})
	}

	// A coordinator looks for the echo on a built-in kind, and at first in an empty list.
	list, err := definitions.List(ctx, metav1.ListOptions{LabelSelector: "absent", ShardSelector: everything})
	if check(t, err); list.ShardInfo == nil {
		t.Error("the server did not echo the selector")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

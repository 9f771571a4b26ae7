package stowtest_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/kubestow/kubestow/stowtest"
)

// reconcile is the controller code under test. It labels a pod.
func reconcile(ctx context.Context, client kubernetes.Interface, namespace, name string) error {
	pods := client.CoreV1().Pods(namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "reviewed", "true")
		_, err = pods.Update(ctx, pod, metav1.UpdateOptions{})
		return err
	})
}

// This checks that a controller reports missing rights and rides out conflicts.
func Example() {
	server := stowtest.NewServer()
	defer server.Close()
	if err := server.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}); err != nil {
		log.Print(err)
		return
	}
	ctx, client := context.Background(), kubernetes.NewForConfigOrDie(server.Config())
	updates := stowtest.Match{Verb: "update", Resource: "pods"}

	heal := server.Inject(updates, stowtest.Status(403))
	fmt.Println(reconcile(ctx, client, "shop", "web"))
	heal()

	server.Inject(updates, stowtest.Status(409).Times(2))
	fmt.Println(reconcile(ctx, client, "shop", "web"))
	fmt.Println(len(server.Requests(updates)), "updates")

	// Output:
	// pods "web" is forbidden: User "stowtest" cannot update resource "pods" in API group "" in the namespace "shop"
	// <nil>
	// 4 updates
}

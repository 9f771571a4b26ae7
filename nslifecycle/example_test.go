package nslifecycle_test

import (
	"context"
	"fmt"
	"io"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/nslifecycle"
	"github.com/kubestow/kubestow/stowtest"
)

func Example() {
	server := stowtest.NewServer()
	defer server.Close()
	if err := server.Put(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Status: corev1.NamespaceStatus{Phase: corev1.NamespaceActive}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "old"}, Status: corev1.NamespaceStatus{Phase: corev1.NamespaceTerminating}},
	); err != nil {
		log.Print(err)
		return
	}
	ctx, client := context.Background(), kubernetes.NewForConfigOrDie(server.Config())
	cache, err := kubestow.New(server.Config())
	if err != nil {
		log.Print(err)
		return
	}
	defer cache.Close()

	plugin, err := nslifecycle.New(ctx, cache, client.CoreV1())
	if err != nil {
		log.Print(err)
		return
	}
	plugins := admission.NewPlugins() // In an API server, these are its options' Admission.Plugins.
	plugins.Register("StowNamespaceLifecycle", func(io.Reader) (admission.Interface, error) { return plugin, nil })

	for _, namespace := range []string{"shop", "old", "typo"} {
		v1 := corev1.SchemeGroupVersion
		request := admission.NewAttributesRecord(nil, nil, v1.WithKind("Pod"), namespace, "web", v1.WithResource("pods"), "", admission.Create, nil, false, nil)
		fmt.Println(plugin.Admit(ctx, request, nil))
	}

	// Output:
	// <nil>
	// pods "web" is forbidden: unable to create new content in namespace old because it is being terminated
	// namespaces "typo" not found
}

// Package shop stands in for the user's cluster.
package shop

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/stowtest"
)

// Run runs a program against a server with one pod, until the program has reported it.
func Run(program func(ctx context.Context, config *rest.Config, report func(*corev1.Pod)) error) {
	server := stowtest.NewServer()
	defer server.Close()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0"}, Spec: corev1.PodSpec{NodeName: "node-7"}}
	if err := server.Put(pod); err != nil {
		log.Panic(err)
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	err := program(ctx, server.Config(), func(pod *corev1.Pod) {
		fmt.Printf("%s/%s is on %s\n", pod.Namespace, pod.Name, pod.Spec.NodeName)
		stop()
	})
	if err != nil {
		log.Panic(err)
	}
}

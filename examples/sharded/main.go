// Command sharded keeps a checksum of its data on each ConfigMap that is labelled
// example.com/checksum=true. Its replicas split the namespaces between them.
//
//	go run ./examples/sharded --kubeconfig PATH
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/controller"
	"github.com/kubestow/kubestow/sharding"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the kubeconfig file; not needed in a pod")
	namespace := flag.String("lease-namespace", "default", "where the replicas keep their Leases")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *kubeconfig, *namespace)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, kubeconfig, namespace string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return fmt.Errorf("reading the configuration: %w", err)
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	shards, err := sharding.New(config, sharding.Config{Namespace: namespace, Name: "checksums"})
	if err != nil {
		return err
	}
	cache, err := kubestow.New(config, shards.CacheOption())
	if err != nil {
		return err
	}
	defer cache.Close()
	configMaps, err := kubestow.Watch[corev1.ConfigMap](ctx, cache, kubestow.MatchingLabels(labels.Set{checksumKey: "true"}.AsSelector()))
	if err != nil {
		return err
	}

	summer := &summer{client: client, configMaps: configMaps}
	checksums, err := controller.New("checksums", sharding.Wrap(shards, summer.reconcile), controller.WithWorkers(4))
	if err != nil {
		return err
	}
	controller.Watch(ctx, checksums, configMaps, controller.Self)

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return shards.Run(ctx) })
	tasks.Go(func() error { return checksums.Run(ctx) })
	return tasks.Wait()
}

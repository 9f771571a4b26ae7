// Command workqueue is a controller in client-go's style, on kubestow's informers.
// It copies the data of each SharedConfig into a ConfigMap in every namespace that
// the SharedConfig selects.
//
//	kubectl apply -f examples/workqueue/crd.yaml
//	go run ./examples/workqueue -kubeconfig FILE
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the `file` that names the cluster; leave it out in a pod")
	flag.Parse()
	if err := run(*kubeconfig); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return replicate(ctx, config)
}

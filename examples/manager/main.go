// Command manager keeps a PodDisruptionBudget beside each Deployment that asks
// for one. It is an ordinary controller-runtime program on kubestow's cache.
//
//	go run ./examples/manager --kubeconfig PATH
//	kubectl annotate deployment web example.com/max-unavailable=1
package main

import (
	"flag"
	"log"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

func main() {
	probes := flag.String("probe-address", "127.0.0.1:8081", "where to serve /readyz")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	manager, err := newManager(ctrl.GetConfigOrDie(), *probes)
	if err != nil {
		log.Fatal(err)
	}
	if err := manager.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

package stowmetrics_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/stowmetrics"
	"github.com/kubestow/kubestow/stowtest"
)

func ExampleNewCollector() {
	server := stowtest.NewServer()
	defer server.Close()
	cache := must(kubestow.New(server.Config()))
	defer cache.Close()

	metrics.Registry.MustRegister(stowmetrics.NewCollector(cache))

	defer metrics.Registry.Unregister(stowmetrics.NewCollector(cache))
	must(kubestow.Watch[corev1.Pod](context.Background(), cache))
	for _, family := range must(metrics.Registry.Gather()) {
		if family.GetName() == "kubestow_objects" {
			fmt.Println(family.GetMetric()[0].GetLabel()[0].GetValue())
		}
	}
	// Output: pods
}

package sharding_test

import (
	"context"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/sharding"
	"github.com/kubestow/kubestow/stowtest"
)

// BenchmarkShare reports what the largest of three replicas holds, as a percentage of
// what a single one does. Run it with -benchtime 1x.
func BenchmarkShare(b *testing.B) {
	const limit = 45
	server := stowtest.NewServer(stowtest.WithSharding())
	defer server.Close()
	for pod := range workload.Pods(1, 30000) {
		if err := server.Put(pod); err != nil {
			b.Fatal(err)
		}
	}
	allObjects, allBytes := measure(b, server)
	for _, name := range []string{"local", "server"} {
		b.Run(name, func(b *testing.B) {
			var objects, bytes float64
			for b.Loop() {
				replicas, stop := startThree(b, server, sharding.Config{Namespace: "ops", Name: name, FilterLocally: name == "local"})
				for _, replica := range replicas {
					o, y := measure(b, server, replica.CacheOption())
					objects, bytes = max(objects, 100*o/allObjects), max(bytes, 100*y/allBytes)
				}
				stop()
			}
			b.ReportMetric(objects, "%objects")
			b.ReportMetric(bytes, "%bytes")
			if max(objects, bytes) > limit {
				b.Errorf("a replica holds %.1f%% of the objects and %.1f%% of the bytes, over %d%%", objects, bytes, limit)
			}
		})
	}
}

func startThree(b *testing.B, server *stowtest.Server, options sharding.Config) (replicas []*sharding.Coordinator, stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	for range 3 {
		replica, err := sharding.New(server.Config(), options)
		if err != nil {
			b.Fatal(err)
		}
		running.Go(func() { _ = replica.Run(ctx) })
		replicas = append(replicas, replica)
	}
	deadline := time.Now().Add(time.Minute)
	for _, replica := range replicas {
		for status := replica.Status(); len(status.Held) != status.Shards/3; status = replica.Status() {
			if time.Sleep(100 * time.Millisecond); time.Now().After(deadline) {
				b.Fatalf("the shards did not spread: %+v", status)
			}
		}
	}
	return replicas, func() {
		cancel()
		running.Wait()
	}
}

func measure(b *testing.B, server *stowtest.Server, options ...kubestow.Option) (objects, bytes float64) {
	cache, err := kubestow.New(server.Config(), options...)
	if err != nil {
		b.Fatal(err)
	}
	defer cache.Close()
	pods, err := kubestow.Watch[corev1.Pod](b.Context(), cache)
	if err != nil {
		b.Fatal(err)
	}
	status := pods.Status()
	return float64(status.Objects), float64(status.Measure().Bytes)
}

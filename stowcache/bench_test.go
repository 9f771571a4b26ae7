package stowcache_test

import (
	"context"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/stowcache"
	"github.com/kubestow/kubestow/stowtest"
)

// BenchmarkReads needs no control plane. Compare each figure with upstream's.
func BenchmarkReads(b *testing.B) {
	server := stowtest.NewServer()
	defer server.Close()
	var keys []client.ObjectKey
	for p := range workload.Pods(1, 10000) {
		if len(keys)%1000 == 0 {
			p.Labels["rare"] = "yes"
		}
		keys = append(keys, client.ObjectKeyFromObject(p))
		must(b, server.Put(p))
	}
	for _, peer := range []struct {
		name      string
		construct cache.NewCacheFunc
	}{
		{"upstream", cache.New},
		{"stowcache", stowcache.New},
		{"nothing decoded", stowcache.NewWith(kubestow.WithDecodedLimit(0))},
	} {
		c, err := peer.construct(server.Config(), cache.Options{})
		must(b, err)
		ctx, stop := context.WithCancel(b.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = c.Start(ctx) }) // It fails only if it is called twice.
		c.WaitForCacheSync(ctx)
		_, err = c.GetInformer(ctx, &corev1.Pod{})
		must(b, err)

		run := func(name string, read func(n int) error) {
			b.Run(name+"/"+peer.name, func(b *testing.B) {
				for n := 0; b.Loop(); n++ {
					must(b, read(n))
				}
			})
		}
		run("Get", func(n int) error { return c.Get(ctx, keys[n%100*100], &corev1.Pod{}) })
		run("ListByLabel", func(int) error { return c.List(ctx, &corev1.PodList{}, client.MatchingLabels{"rare": "yes"}) })
		run("ListEverything", func(int) error { return c.List(ctx, &corev1.PodList{}) })
		stop()
		running.Wait()
	}
}

package informers_test

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	clientgo "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/informers"
	"github.com/kubestow/kubestow/internal/workload"
	"github.com/kubestow/kubestow/stowtest"
)

// BenchmarkLister times reads of objects in constant use, beside client-go.
func BenchmarkLister(b *testing.B) {
	server := stowtest.NewServer()
	b.Cleanup(server.Close)
	pods := slices.Collect(workload.Pods(1, 10000))
	check := func(b *testing.B, err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	for _, p := range pods {
		check(b, server.Put(p))
	}
	client, tracked := kubernetes.NewForConfigOrDie(server.Config()), kubernetes.NewForConfigOrDie(kubestow.TrackWrites(server.Config()))
	for _, c := range []struct {
		name    string
		factory informers.SharedInformerFactory
	}{
		{"client-go", clientgo.NewSharedInformerFactory(client, 0)},
		{"kubestow", informers.NewSharedInformerFactory(client, 0)},
		{"tracking writes", informers.NewSharedInformerFactory(tracked, 0)},
	} {
		b.Run(c.name, func(b *testing.B) {
			lister := c.factory.Core().V1().Pods().Lister()
			c.factory.StartWithContext(b.Context())
			b.Cleanup(c.factory.Shutdown)
			check(b, c.factory.WaitForCacheSyncWithContext(b.Context()).AsError())
			for range 4 {
				check(b, errorOf(lister.List(labels.Everything())))
			}
			b.Run("get", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					p := pods[i*7919%len(pods)]
					check(b, errorOf(lister.Pods(p.Namespace).Get(p.Name)))
				}
			})
			for name, selector := range map[string]labels.Selector{"all": labels.Everything(), "by label": labels.SelectorFromSet(pods[0].Labels)} {
				b.Run("list "+name, func(b *testing.B) {
					for b.Loop() {
						check(b, errorOf(lister.List(selector)))
					}
				})
			}
		})
	}
}

package nslifecycle_test

import (
	"fmt"
	"testing"

	"k8s.io/apiserver/pkg/admission"

	"github.com/kubestow/kubestow/stowtest"
)

// BenchmarkUsualDecision admits a create in each active namespace in turn.
func BenchmarkUsualDecision(b *testing.B) {
	for _, count := range []int{10, 5000} {
		for _, side := range []struct {
			name   string
			plugin func(*cluster) admission.MutationInterface
		}{
			{"upstream", (*cluster).upstream},
			{"kubestow", func(c *cluster) admission.MutationInterface { return c.pluginOn(c.cache()) }},
		} {
			b.Run(fmt.Sprintf("namespaces=%d/%s", count, side.name), func(b *testing.B) {
				c := newCluster(b)
				var requests []admission.Attributes
				for _, name := range c.putActive(count) {
					requests = append(requests, createIn(name))
				}
				ctx, plugin := b.Context(), side.plugin(c)
				c.expect(plugin, requests[0], admitted) // Waits for the sync.

				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if err := plugin.Admit(ctx, requests[i%count], nil); err != nil {
						b.Fatal(err)
					}
				}
				if reads := c.server.Requests(stowtest.Match{Verb: "get", Resource: "namespaces"}); len(reads) > 0 {
					b.Fatalf("%d live reads", len(reads))
				}
			})
		}
	}
}

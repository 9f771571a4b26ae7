package stowcache_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowtest"
)

func nextLine() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("mutation_test.go:", line+1)
}

func TestMutationDetectorNamesTheCulprit(t *testing.T) {
	relabel := func(object any) { object.(client.Object).GetLabels()["app"] = "changed" }
	for name, misbehave := range map[string]func(*testing.T, cache.Cache, cache.Informer) (culprit string){
		"a handler": func(t *testing.T, _ cache.Cache, informer cache.Informer) string {
			site := nextLine()
			_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: relabel})
			must(t, err)
			return "cache.ResourceEventHandlerFuncs at stowcache/" + site
		},
		"an index function": func(t *testing.T, c cache.Cache, _ cache.Informer) string {
			must(t, c.IndexField(t.Context(), &corev1.Pod{}, "careless", func(object client.Object) []string {
				relabel(object)
				return nil
			}))
			return "field:careless"
		},
		"a read without a copy": func(t *testing.T, c cache.Cache, _ cache.Informer) string {
			var copied, shared corev1.Pod
			must(t, c.Get(t.Context(), named("shop", "web"), &copied))
			copied.Labels["own"] = "free to change"
			site := nextLine()
			read := func() { must(t, c.Get(t.Context(), named("shop", "web"), &shared, client.UnsafeDisableDeepCopy)) }
			read()
			relabel(&shared)
			read() // It orders the change before the next check, for -race.
			return site
		},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, server *stowtest.Server) {
				must(t, server.Put(pod("shop", "web", "app", "web")))
				var reports journal
				c := startCache(t, server, cache.Options{}, kubestow.WithMutationDetector(func(m *health.Mutation) { reports.add("%v", m) }))
				informer, _ := listen(t, c, &corev1.Pod{}) // This handler is innocent.
				culprit := misbehave(t, c, informer)
				pass(time.Minute)
				if got := reports.take(); len(got) != 1 || !strings.Contains(got[0], culprit+": metadata.labels.app (") {
					t.Errorf("got the reports %q, want one that names %s", got, culprit)
				}
			})
		})
	}
}

package informers_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/informers"
)

// withDetector runs a test on a real client and on a fake one, each with one pod.
func withDetector(t *testing.T, test func(w *world, factory informers.Factory, reports *journal)) {
	for _, client := range []string{"real", "fake"} {
		t.Run(client, func(t *testing.T) {
			inWorld(t, func(w *world) {
				if w.put(pod("a/x", "1")); client == "fake" {
					w.client = fake.NewClientset(pod("a/x", "1"))
				}
				var reports journal
				detector := kubestow.WithMutationDetector(func(m *health.Mutation) { reports.add(fmt.Sprint(m.Handler, m.ReadAt)) })
				test(w, w.factory(informers.WithOptions(detector)), &reports)
			})
		})
	}
}

func nextLine() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("informers/mutation_test.go:", line+1)
}

func TestTheDetectorNamesTheHandlerAtFault(t *testing.T) {
	withDetector(t, func(w *world, factory informers.Factory, reports *journal) {
		informer := factory.Core().V1().Pods().Informer()
		w.record(informer)
		site := nextLine()
		w.check(errorOf(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) { object.(*corev1.Pod).Spec.NodeName = "changed" },
		})))
		w.start(factory)
		w.wait(5 * time.Second)
		w.equal("reports", reports.take(), "the event handler "+site+" (cache.ResourceEventHandlerFuncs)[]")
	})
}

func TestTheDetectorNamesTheIndexAtFault(t *testing.T) {
	withDetector(t, func(w *world, factory informers.Factory, reports *journal) {
		w.check(factory.Core().V1().Pods().Informer().AddIndexers(cache.Indexers{"app": byApp, "careless": func(object any) ([]string, error) {
			object.(*corev1.Pod).Spec.NodeName = "changed"
			return nil, nil
		}}))
		w.start(factory)
		w.equal("reports", reports.take(), "the index function careless[]")
	})
}

func TestTheDetectorNamesTheReadAtFault(t *testing.T) {
	withDetector(t, func(w *world, factory informers.Factory, reports *journal) {
		lister := factory.Core().V1().Pods().Lister()
		w.start(factory)
		site := nextLine()
		shared, err := lister.Pods("a").Get("x")
		w.check(err)
		shared.Spec.NodeName = "changed"
		w.stop() // The check at the stop follows the change. A timed one would race with it.
		factory.Shutdown()
		w.equal("reports", reports.take(), "["+site+"]")
	})
}

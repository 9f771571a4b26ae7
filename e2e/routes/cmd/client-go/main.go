// Command client-go keeps the route table with informers and a work queue. The driver
// builds and starts it.
package main

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/kubestow/kubestow/e2e/routes/subject"
)

func main() { subject.Main(start) }

type controller struct {
	services listers.ServiceLister
	pods     listers.PodLister
	secrets  listers.SecretLister
	queue    workqueue.TypedInterface[cache.ObjectName]

	recomputations atomic.Uint64
}

func start(ctx context.Context, config *rest.Config, publish func(string, *subject.Route)) (func() uint64, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(func(object any) (any, error) {
		object.(metav1.Object).SetManagedFields(nil)
		return object, nil
	}))
	core := factory.Core().V1()
	c := &controller{services: core.Services().Lister(), pods: core.Pods().Lister(), secrets: core.Secrets().Lister(), queue: workqueue.NewTyped[cache.ObjectName]()}
	samePod := func(a, b *corev1.Pod) bool {
		return subject.ReadyAddress(a) == subject.ReadyAddress(b) && maps.Equal(a.Labels, b.Labels)
	}
	if err := errors.Join(
		onChange(core.Services().Informer(), nil, func(s *corev1.Service) { c.queue.Add(cache.MetaObjectToName(s)) }),
		onChange(core.Pods().Informer(), samePod, func(pod *corev1.Pod) {
			c.enqueue(pod.Namespace, func(s *corev1.Service) bool { return selectorOf(s).Matches(labels.Set(pod.Labels)) })
		}),
		onChange(core.Secrets().Informer(), nil, func(secret *corev1.Secret) {
			c.enqueue(secret.Namespace, func(s *corev1.Service) bool { return s.Annotations[subject.SecretAnnotation] == secret.Name })
		}),
	); err != nil {
		return nil, err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	go c.work(publish)
	return c.recomputations.Load, nil
}

// onChange calls f with each state of a changed object, unless isSame is set and says no.
func onChange[T any](informer cache.SharedInformer, isSame func(a, b T) bool, f func(T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { f(object.(T)) },
		UpdateFunc: func(old, object any) {
			if isSame == nil || !isSame(old.(T), object.(T)) {
				f(old.(T))
				f(object.(T))
			}
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			f(object.(T))
		},
	})
	return err
}

func selectorOf(s *corev1.Service) labels.Selector {
	return labels.SelectorFromValidatedSet(s.Spec.Selector)
}

func (c *controller) enqueue(namespace string, isAffected func(*corev1.Service) bool) {
	services, _ := c.services.Services(namespace).List(labels.Everything()) // A lister's list cannot fail.
	for _, s := range services {
		if isAffected(s) {
			c.queue.Add(cache.MetaObjectToName(s))
		}
	}
}

func (c *controller) work(publish func(string, *subject.Route)) {
	table := map[cache.ObjectName]*subject.Route{}
	for key, done := c.queue.Get(); !done; key, done = c.queue.Get() {
		if route := c.compute(key); !reflect.DeepEqual(route, table[key]) {
			if table[key] = route; route == nil {
				delete(table, key)
			}
			publish(key.String(), route)
		}
		c.queue.Done(key)
	}
}

func (c *controller) compute(key cache.ObjectName) *subject.Route {
	c.recomputations.Add(1)
	s, err := c.services.Services(key.Namespace).Get(key.Name)
	if err != nil || s.Annotations[subject.HostAnnotation] == "" || len(s.Spec.Selector) == 0 {
		return nil
	}
	selected, _ := c.pods.Pods(s.Namespace).List(selectorOf(s))
	secret, _ := c.secrets.Secrets(s.Namespace).Get(s.Annotations[subject.SecretAnnotation]) // Nil if it is absent.
	return subject.RouteOf(s, selected, secret)
}

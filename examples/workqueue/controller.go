package main

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/informers" // In place of k8s.io/client-go/informers.
)

const (
	resync  = 10 * time.Minute
	workers = 2
)

type controller struct {
	client     kubernetes.Interface
	configs    cache.Store
	namespaces corev1listers.NamespaceLister
	configMaps corev1listers.ConfigMapLister
	queue      workqueue.TypedRateLimitingInterface[string] // Names of SharedConfigs.
}

// replicate runs the controller until ctx ends.
func replicate(ctx context.Context, config *rest.Config) error {
	// The listers then have each copy that was made, so none is created twice.
	config = kubestow.TrackWrites(config)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	customClient, err := sharedConfigClient(config)
	if err != nil {
		return err
	}
	configs, err := informers.NewInformer(customClient, &SharedConfig{}, resync, nil)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	namespaces, configMaps := factory.Core().V1().Namespaces(), factory.Core().V1().ConfigMaps()
	c := &controller{
		client: client, configs: configs.GetStore(), namespaces: namespaces.Lister(), configMaps: configMaps.Lister(),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer c.queue.ShutDown()

	err = errors.Join(
		onChange(configs, func(config *SharedConfig) { c.queue.Add(config.Name) }),
		onChange(configMaps.Informer(), c.enqueueSource),
		onChange(namespaces.Informer(), func(*corev1.Namespace) { c.enqueueAll() }))
	if err != nil {
		return err
	}
	running.Go(func() { configs.RunWithContext(ctx) })
	factory.StartWithContext(ctx)
	defer factory.Shutdown()
	if cache.WaitForCacheSync(ctx.Done(), configs.HasSynced, namespaces.Informer().HasSynced, configMaps.Informer().HasSynced) {
		for range workers {
			running.Go(func() { c.work(ctx) })
		}
	}
	<-ctx.Done()
	return nil
}

// onChange calls changed with each state of an object that an event tells of.
func onChange[T any](informer cache.SharedInformer, changed func(T)) error {
	handle := func(object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		changed(object.(T))
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle, DeleteFunc: handle,
		UpdateFunc: func(old, current any) { handle(old); handle(current) },
	})
	return err
}

func (c *controller) enqueueSource(configMap *corev1.ConfigMap) {
	if name, ok := configMap.Labels[sourceLabel]; ok {
		c.queue.Add(name)
	}
}

func (c *controller) enqueueAll() {
	for _, name := range c.configs.ListKeys() {
		c.queue.Add(name)
	}
}

func (c *controller) work(ctx context.Context) {
	for {
		name, shutDown := c.queue.Get()
		if shutDown {
			return
		}
		if err := c.reconcile(ctx, name); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Reconciling failed, retrying", "sharedConfig", name)
			c.queue.AddRateLimited(name)
		} else {
			c.queue.Forget(name)
		}
		c.queue.Done(name)
	}
}
